#include "shim/evidence/evidence.h"

#include "shim/evidence/complaint.h"
#include "shim/evidence/driver.h"

#include "shim/evidence/host_memory.h"
#include "shim/evidence/nvml.h"
#include "shim/intercept/mode.h"
#include "shim/stacks/stack.h"
#include "tracer/api/status.h"
#include "tracer/write/clock.h"
#include "tracer/write/event.h"

enum {
    // Some programs fail thousands of calls on purpose, as when cuDNN's engines are tried in turn.
    MEMORY_INTERVAL_NS = 1000 * 1000,
    NEARLY_FULL_SHARE = 16,
    MAX_RANGE_NOTES = 8,
};

static void note_memory(struct thread *thread, bool ran_out) {
    uint64_t now = clock_monotonic_ns();
    if (!ran_out && now - thread->memory_noted_ns < MEMORY_INTERVAL_NS)
        return;
    thread->memory_noted_ns = now;
    int device = driver_current_device();
    size_t free = 0;
    size_t total = 0;
    bool is_known = device >= 0 && driver.memory_info && driver.memory_info(&free, &total) == 0;
    uint64_t seen_total = total;
    FOR_EACH_MODE (mode, card_size)
        seen_total = mode->card_size(seen_total);
    if (is_known)
        NOTE(&thread->track, note_memory, .device = device, .free = free, .total = seen_total);
    if (ran_out)
        host_memory_note_limits(thread);
    if (ran_out || (is_known && free < total / NEARLY_FULL_SHARE))
        nvml_note_processes(thread, device);
}

// Before CUDA 5 a symbol could be given by name, and programs still try it.
static void note_symbol_text(struct thread *thread, const struct call_registers *call) {
    const struct api_function *function = signature_function(&call->binding->signature);
    char name[128] = "";
    if (function->hook != HOOK_SYMBOL)
        return;
    peek_text((struct live_range){0}, name, pointer_argument(call, function->hook_params[0]),
              sizeof name);
    size_t length = strlen(name);
    if (length > 1 && strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_:") == length)
        NOTE(&thread->track, note_text, .text = name);
}

static void note_context(struct thread *thread) {
    void *context = NULL;
    if (driver.current_context && driver.current_context(&context) == 0)
        NOTE(&thread->track, note_context, .context = (uintptr_t)context);
    int device = driver_current_device();
    if (device >= 0)
        NOTE(&thread->track, note_device, .ordinal = device);
}

static void note_ranges(struct thread *thread, enum library_id library, int status) {
    static unsigned count;
    static bool has_faulted, modes_know;
    bool is_first_fault = status_is_device_fault(library, status) && !has_faulted;
    has_faulted |= is_first_fault;
    // The program may well abort now.
    if (has_faulted && thread->depth == 0 && !modes_know) {
        modes_know = true;
        FOR_EACH_MODE (mode, device_faulted)
            mode->device_faulted();
    }
    if (is_first_fault || (thread->depth == 0 && library_has(library, LIBRARY_CORE) &&
                           status == STATUS_INVALID_VALUE && count++ < MAX_RANGE_NOTES))
        host_memory_note_ranges(thread);
}

void evidence_gather(struct thread *thread, struct call_registers *call, int status) {
    const struct object *object = call->binding->object;
    if (status_is_routine(signature_function(&call->binding->signature), status))
        return;
    // At once, before the library that asked gives anything back.
    if (object->library == API_DRIVER && status == STATUS_OUT_OF_MEMORY)
        note_memory(thread, true);
    note_ranges(thread, object->library, status);
    if (thread->depth)
        return;
    uint64_t stack = stack_record(&call->return_address, STACK_WHOLE);
    NOTE(&thread->track, note_stack, .stack = stack, .processor_ns = clock_processor_ns());
    complaint_note(thread, call);
    if (status == STATUS_INVALID_SYMBOL)
        note_symbol_text(thread, call);
    driver_log_note(thread);
    note_context(thread);
    // A pool's refusal is told from its cap by what the card has free just then.
    if (library_has(object->library, LIBRARY_POOLS))
        thread->memory_noted_ns = 0;
    note_memory(thread, false);
    driver_log_skip();
}
