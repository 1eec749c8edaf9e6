#include "shim/inspection.h"

#include "shim/device_memory.h"
#include "shim/driver.h"
#include "shim/hooks.h"
#include "shim/kernel.h"
#include "tracer/api/device_code.h"
#include "tracer/format/settings.h"
#include "tracer/record/event.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

static char glob[MAX_GLOB_BYTES];
static bool checks_numerics, may_name_kernels;
static int graph_captures;

void inspection_configure(void) {
    const char *pattern = getenv("CUTRACE_CAPTURE");
    const char *budget = getenv("CUTRACE_CAPTURE_BUDGET");
    strncpy(glob, pattern ? pattern : "", sizeof glob - 1);
    checks_numerics = setting_is_on(getenv("CUTRACE_CHECK_NUMERICS"));
    may_name_kernels = *glob;
    FOR_EACH_LIBRARY (library)
        may_name_kernels &= library->traits & LIBRARY_CORE || !library_owns(library, glob);
    if (budget && setting_size(budget))
        device_memory_budget = setting_size(budget);
}

static const char *name_of(const struct binding *binding) {
    return api_string(api_built_in, signature_function(&binding->signature)->name);
}

static bool is_library_work(const struct binding *binding) {
    return binding->flags & FUNCTION_WORKS &&
           library_has(binding->object->library, LIBRARY_COMPUTES);
}

static enum api_hook hook_of(const struct binding *binding) {
    return signature_function(&binding->signature)->hook;
}

// 1 for a call that begins the capture of a graph, and -1 for one that ends it.
static int capture_change(const struct binding *binding) {
    return (hook_of(binding) == HOOK_BEGIN_GRAPH) - (hook_of(binding) == HOOK_END_GRAPH);
}

bool inspection_concerns(const struct binding *binding) {
    enum api_hook hook = hook_of(binding);
    return (*glob || checks_numerics) &&
           (is_library_work(binding) || capture_change(binding) || hook == HOOK_SET_ELEMENTS ||
            hook == HOOK_SET_VALUE || hook == HOOK_END_DESCRIPTOR ||
            (may_name_kernels &&
             (hook == HOOK_LAUNCH || hook == HOOK_LOAD || binding->flags & FUNCTION_COPIES)));
}

// Returns false if the address is not in device memory.
static bool add_window(struct inspection *inspection, uint64_t address) {
    for (size_t i = 0; i < inspection->window_count; i++)
        if (inspection->windows[i].address == address)
            return true;
    uint64_t size = inspection->window_count < MAX_WINDOWS ? device_memory_window(address) : 0;
    if (size)
        inspection->windows[inspection->window_count++] =
            (struct window){.address = address, .size = size};
    return size || inspection->window_count == MAX_WINDOWS;
}

static void add_setting(struct thread *thread, uint64_t address) {
    struct inspection *inspection = &thread->inspection;
    uint64_t size = MIN(sizeof(double), CAPTURE_PAGE_BYTES - address % CAPTURE_PAGE_BYTES);
    double value;
    if (add_window(inspection, address) || !inspection->captures ||
        !peek(&value, (void *)address, size))
        return;
    uint64_t page = device_memory_store(&value, size);
    inspection->windows[inspection->window_count++] =
        (struct window){.address = address,
                        .size = size,
                        .is_on_host = true,
                        .pages_before = page ? device_memory_store(&page, sizeof page) : 0};
}

static void find_library_windows(struct thread *thread, const struct call_registers *call) {
    struct inspection *inspection = &thread->inspection;
    const struct signature *signature = &call->binding->signature;
    for (unsigned i = 0; i < signature->param_count; i++) {
        uint32_t kind = api_type(api_built_in, signature->params[i].type)->kind;
        uint64_t value = (uintptr_t)pointer_argument(call, i);
        if (kind == TYPE_POINTER)
            add_window(inspection, value);
        for (size_t at = 0; kind == TYPE_HANDLE && value && at < MAX_SETTINGS; at++) {
            size_t newest_first = (inspection->setting_count - 1 - at) % MAX_SETTINGS;
            if (inspection->settings[newest_first].descriptor == value)
                add_setting(thread, inspection->settings[newest_first].pointer);
        }
    }
}

// Any aligned word of a parameter that lies in device memory is taken for a pointer.
static bool find_launch_windows(struct thread *thread, const struct call_registers *call) {
    struct inspection *inspection = &thread->inspection;
    const struct binding *outer = thread->depth ? thread->open[0].call->binding : call->binding;
    void *kernel = pointer_argument(call, call->binding->kernel_param);
    void *const *parameters = pointer_argument(call, call->binding->parameters_param);
    const char *name = "";
    int kind = outer->is_core ? kernel_identify(kernel, &name) : -1;
    const char *called = name_of(outer) + strspn(name_of(outer), "_");
    if (kind < 0 || !driver.kernel_parameter[kind] ||
        (!setting_matches(glob, name) && !setting_matches(glob, called)))
        return false;
    size_t end = 0;
    size_t count = 0;
    memset(thread->scratch, 0, sizeof thread->scratch);
    for (size_t offset, size; driver.kernel_parameter[kind](kernel, count, &offset, &size) == 0;
         count++) {
        const void *parameter;
        if (count == MAX_LAUNCH_PARAMETERS || offset + size > sizeof thread->scratch ||
            !peek(&parameter, parameters + count, sizeof parameter) ||
            !peek((char *)thread->scratch + offset, parameter, size))
            return false;
        inspection->offsets[count] = offset;
        end = (offset + size + 7) / 8;
    }
    inspection->arguments = device_memory_store(thread->scratch, (end + !end) * 8);
    inspection->argument_count = count;
    for (size_t i = 0; i < end; i++)
        add_window(inspection, thread->scratch[i]);
    return true;
}

// A window that lies inside another needs no copy of its own.
static bool is_covered(const struct inspection *inspection, const struct window *window) {
    for (const struct window *other = inspection->windows;
         other < inspection->windows + inspection->window_count; other++)
        if (other->address < window->address &&
            other->address + other->size >= window->address + window->size)
            return true;
    return false;
}

static void look_before(struct thread *thread, const struct call_registers *call) {
    struct inspection *inspection = &thread->inspection;
    const struct binding *binding = call->binding;
    if (capture_change(binding) > 0)
        __atomic_add_fetch(&graph_captures, 1, __ATOMIC_SEQ_CST);
    if (thread->depth == 0)
        inspection->call = NULL;
    if (inspection->call || !(binding->is_launch || binding->flags & FUNCTION_WORKS) ||
        (thread->depth && !binding->is_launch) ||
        __atomic_load_n(&graph_captures, __ATOMIC_SEQ_CST) || driver_current_device() < 0)
        return;
    inspection->window_count = inspection->arguments = 0;
    inspection->captures = binding->is_launch
                               ? find_launch_windows(thread, call)
                               : thread->depth == 0 && binding->flags & FUNCTION_WORKS &&
                                     setting_matches(glob, name_of(binding));
    bool scans = checks_numerics && thread->depth == 0 && is_library_work(binding);
    if (!binding->is_launch && (inspection->captures || scans))
        find_library_windows(thread, call);
    if ((!inspection->captures && !scans) || !device_memory_wait())
        return;
    inspection->call = call;
    for (struct window *window = inspection->windows;
         window < inspection->windows + inspection->window_count; window++) {
        if (window->is_on_host)
            continue;
        if (inspection->captures && !is_covered(inspection, window))
            window->pages_before = device_memory_save(window->address, window->size);
        if (scans && !device_memory_scan(window->address, window->size, window->scans.before))
            window->size = 0;
    }
}

void inspection_before(struct thread *thread, const struct call_registers *call) {
    thread_begin_quiet();
    look_before(thread, call);
    if (thread->depth == 0 || call->binding->is_launch)
        driver_log_skip();
    thread_end_quiet(thread);
}

static void note_windows(struct thread *thread, bool has_ended) {
    const struct inspection *inspection = &thread->inspection;
    if (inspection->arguments)
        NOTE(&thread->stream, note_arguments, .blob = inspection->arguments,
             .offsets = inspection->offsets, .offsets_count = inspection->argument_count);
    for (const struct window *window = inspection->windows;
         window < inspection->windows + inspection->window_count; window++) {
        bool looks_again = has_ended && !window->is_on_host;
        uint64_t pages = looks_again && window->pages_before
                             ? device_memory_save(window->address, window->size)
                             : 0;
        struct note_non_finite scans = window->scans;
        scans.address = window->address;
        if (window->pages_before)
            NOTE(&thread->stream, note_captured, .address = window->address, .size = window->size,
                 .pages = window->pages_before);
        if (pages)
            NOTE(&thread->stream, note_captured, .is_after = true, .address = window->address,
                 .size = window->size, .pages = pages);
        if (looks_again && checks_numerics && is_library_work(inspection->call->binding) &&
            window->size && device_memory_scan(window->address, window->size, scans.after))
            event_write(&thread->stream, NULL, parts_of_note_non_finite(&scans));
    }
}

// How many pointers the call has given its descriptor, or values that may be one.
static size_t count_pointers(const struct call_registers *call) {
    const struct signature *signature = &call->binding->signature;
    const struct api_function *function = signature_function(signature);
    size_t count = (uintptr_t)pointer_argument(call, function->hook_params[1]);
    if (function->hook != HOOK_SET_ELEMENTS)
        return function->hook == HOOK_SET_VALUE && count == sizeof(void *);
    const struct api_member *element =
        api_find_member(api_built_in, api_type(api_built_in, signature->captures->type),
                        (int)(intptr_t)pointer_argument(call, signature->captures->selector));
    return element && api_type(api_built_in, element->type)->kind == TYPE_POINTER ? count : 0;
}

static void remember_pointers(struct inspection *inspection, const struct call_registers *call) {
    const uint64_t *pointers =
        pointer_argument(call, signature_function(&call->binding->signature)->hook_params[0]);
    size_t count = count_pointers(call);
    uint64_t pointer;
    for (size_t i = 0; i < count && peek(&pointer, pointers + i, sizeof pointer); i++)
        inspection->settings[inspection->setting_count++ % MAX_SETTINGS] =
            (struct descriptor_pointer){(uintptr_t)pointer_argument(call, 0), pointer};
}

static void note_image(struct thread *thread, const struct call_registers *call) {
    uint64_t start = (uintptr_t)pointer_argument(
        call, signature_function(&call->binding->signature)->hook_params[0]);
    bool is_programs = thread->depth == 0 || thread->open[0].call->binding->is_core;
    uint64_t size =
        is_programs ? device_code_extent(peek_through, &(struct peek_window){0}, &start) : 0;
    void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return;
    uint64_t blob = peek(copy, (void *)start, size) ? device_memory_store(copy, size) : 0;
    munmap(copy, size);
    if (blob)
        NOTE(&thread->stream, note_image, .blob = blob);
}

void inspection_after(struct thread *thread, const struct call_registers *call, int status) {
    int change = capture_change(call->binding);
    // A capture that was spoiled is over too.
    if (change > 0 ? status != 0
                   : change < 0 && (status == 0 || status == STATUS_CAPTURE_INVALIDATED))
        __atomic_sub_fetch(&graph_captures, 1, __ATOMIC_SEQ_CST);
    for (size_t i = hook_of(call->binding) == HOOK_END_DESCRIPTOR ? 0 : MAX_SETTINGS;
         i < MAX_SETTINGS; i++)
        if (thread->inspection.settings[i].descriptor == (uintptr_t)pointer_argument(call, 0))
            thread->inspection.settings[i].descriptor = 0;
    if (status == 0 &&
        (hook_of(call->binding) == HOOK_SET_ELEMENTS || hook_of(call->binding) == HOOK_SET_VALUE))
        remember_pointers(&thread->inspection, call);
    if (status == 0 && thread->stream.depth == thread->depth && hook_of(call->binding) == HOOK_LOAD)
        note_image(thread, call);
    if (thread->inspection.call != call)
        return;
    note_windows(thread, status == 0 && !__atomic_load_n(&graph_captures, __ATOMIC_SEQ_CST) &&
                             device_memory_wait());
    thread->inspection.call = NULL;
}
