// --inject and --limit-memory: failures that a developer asks for.
//
// A smaller card is made by really taking the rest of this one, so that the driver's own
// allocations for streams and code fail too, and by reporting a smaller total.

#include "shim/base/catalog.h"
#include "shim/intercept/mode.h"
#include "shim/modes/modes.h"
#include "tracer/format/settings.h"
#include "tracer/write/files.h"

#include <stdlib.h>

enum { MAX_DEVICES = 64, GRANULE_BYTES = 2 << 20 };

static struct injection injection;
static uint64_t memory_limit;

// Stands in for the binding of a call that is to fail.
struct stand_in {
    struct binding binding;
    int status;
};

static const struct mode mode;

// The parameter that gives the card's size, or -1. The oldest functions have only 32 bits for it.
static int total_param(const struct binding *binding) {
    const struct api_function *function = signature_function(&binding->signature);
    bool is_wide = function->pointee_count && binding->signature.pointees->element_size == 8;
    return function->hook == HOOK_TOTAL_MEMORY && is_wide ? function->hook_params[0] : -1;
}

static bool makes_context(const struct binding *binding) {
    return binding_hook(binding) == HOOK_CONTEXT || binding_hook(binding) == HOOK_PRIMARY_CONTEXT;
}

static bool concerns(const struct binding *binding) {
    return (*injection.function && injection_status(&injection, binding->signature.index)) ||
           (memory_limit && (total_param(binding) >= 0 || makes_context(binding)));
}

static int fail(void) {
    return ((struct stand_in *)mode_state(current_thread, &mode))->status;
}

static void before(struct thread *thread, struct call_registers *call) {
    static uint64_t calls;
    int status =
        *injection.function ? injection_status(&injection, call->binding->signature.index) : 0;
    struct stand_in *stand_in = mode_state(thread, &mode);
    if (!status || !stand_in ||
        (injection.nth && __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED) != injection.nth))
        return;
    *stand_in = (struct stand_in){*call->binding, status};
    stand_in->binding.real = fail;
    call->binding = &stand_in->binding;
}

static uint64_t card_size(uint64_t total) {
    return memory_limit && memory_limit < total ? memory_limit : total;
}

// The memory belongs to no context, so it outlasts a reset. If no more than the limit is free,
// another process of the run has taken the rest already.
static void take_the_rest(const struct object *driver, void *context, int device) {
    static bool was_taken[MAX_DEVICES];
    struct {
        int type, handle_types, location_type, location_id;
        uint64_t unused[2];
    } on_device = {1, 0, 1, device, {0}}; // CUmemAllocationProp
    int (*push)(void *) = real_function(driver, "cuCtxPushCurrent_v2");
    int (*pop)(void **) = real_function(driver, "cuCtxPopCurrent_v2");
    int (*measure)(uint64_t *, uint64_t *) = real_function(driver, "cuMemGetInfo_v2");
    int (*create)(uint64_t *, uint64_t, const void *, uint64_t) =
        real_function(driver, "cuMemCreate");
    uint64_t free = 0;
    uint64_t total = 0;
    uint64_t handle;
    if (device < 0 || device >= MAX_DEVICES || !push || !pop || !measure || !create ||
        __atomic_exchange_n(&was_taken[device], true, __ATOMIC_RELAXED) || push(context))
        return;
    measure(&free, &total);
    pop(&context);
    uint64_t rest = total - memory_limit < free ? total - memory_limit : free - memory_limit;
    if (free > memory_limit && rest >= GRANULE_BYTES &&
        create(&handle, rest - rest % GRANULE_BYTES, &on_device, 0) != 0)
        say("the memory of GPU %d could not be limited", device);
    else if (total > memory_limit)
        CATALOG(event_memory_limit, .device = device, .bytes = memory_limit);
}

static int returned(struct thread *thread, struct call_registers *call, int status) {
    (void)thread;
    const struct binding *binding = call->binding;
    if (status || !memory_limit)
        return status;
    void *output =
        total_param(binding) >= 0 ? pointer_argument(call, (unsigned)total_param(binding)) : NULL;
    uint64_t total;
    void *context;
    if (peek(&total, output, sizeof total))
        poke(output, &(uint64_t){card_size(total)}, sizeof total);
    if (makes_context(binding) && peek(&context, pointer_argument(call, 0), sizeof context))
        take_the_rest(binding->object, context,
                      (int)(intptr_t)pointer_argument(call, binding->signature.param_count - 1U));
    return 0;
}

static void after(struct thread *thread, const struct call_registers *call, int status) {
    if (status && call->binding->real == fail)
        NOTE(&thread->track, note_injected, .nth = injection.nth);
}

static const struct mode mode = {sizeof(struct stand_in), concerns, before, returned, after,
                                 .card_size = card_size};

void simulation_configure(void) {
    const char *inject = getenv("CUTRACE_INJECT");
    const char *limit = getenv("CUTRACE_LIMIT_MEMORY");
    const char *problem = inject && *inject ? setting_injection(inject, &injection) : NULL;
    if (problem) {
        say("CUTRACE_INJECT is ignored: %s", problem);
        injection = (struct injection){0};
    }
    if (limit && *limit && !(memory_limit = setting_size(limit)))
        say("CUTRACE_LIMIT_MEMORY is ignored: it is no size, such as 6G");
    if (*injection.function || memory_limit)
        mode_register(&mode);
}
