#include "analyzers/replay/machine.h"

#include <dlfcn.h>
#include <unistd.h>

_Static_assert(offsetof(struct frame, stack) == STACK_SLOT, "as in abi.py");

// On Linux both conventions pass variadic arguments like any others.
typedef int any_function(uint64_t, ...);
#define EIGHT(a) (a)[0], (a)[1], (a)[2], (a)[3], (a)[4], (a)[5], (a)[6], (a)[7]

void give_up(const struct machine *machine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(machine->replay->text, sizeof machine->replay->text, format, arguments);
    va_end(arguments);
    machine->replay->has_reached_call = false;
    _exit(0);
}

int call_function(const struct machine *machine, enum library_id library, unsigned major,
                  const char *symbol, const struct frame *frame) {
    bool has_minor = major == 11 && library == API_RUNTIME;
    g_autofree char *file =
        g_strdup_printf("%s.so.%u%s", *api_library(library)->files, major, has_minor ? ".0" : "");
    void *loaded = dlopen(file, RTLD_NOW);
    any_function *function = loaded ? dlsym(loaded, symbol) : NULL;
    if (!function)
        give_up(machine, "%s", dlerror());
    uint64_t words[8 + MAX_STACK_WORDS] = {0};
    double floats[8];
    memcpy(words, frame->integers, sizeof frame->integers);
    memcpy(words + INTEGER_WORDS, frame->stack, sizeof frame->stack);
    memcpy(floats, frame->floats, sizeof floats);
    return function(EIGHT(words), EIGHT(floats), EIGHT(words + 8), EIGHT(words + 16),
                    EIGHT(words + 24), EIGHT(words + 32), EIGHT(words + 40), EIGHT(words + 48));
}

void must(const struct machine *machine, const char *name, int status) {
    if (status)
        give_up(machine, "%s returned %d while the call was being set up", name, status);
}

uint64_t resolve(const struct machine *machine, struct value value) {
    return value.kind == VALUE_HANDLE   ? machine->handles[value.index]
           : value.kind == VALUE_BUFFER ? machine->buffers[value.index] + value.bits
                                        : value.bits;
}

int launch_kernel(const struct machine *machine, uint64_t kernel, const unsigned shape[7],
                  void **parameters) {
    const unsigned *s = shape;
    const uint64_t words[] = {kernel, s[0], s[1], s[2], s[3],
                              s[4],   s[5], s[6], 0,    (uintptr_t)parameters};
    struct frame frame = {0};
    memcpy(frame.integers, words, sizeof frame.integers);
    memcpy(frame.stack, words + INTEGER_WORDS, sizeof words - sizeof frame.integers);
    return call_function(machine, API_DRIVER, 1, "cuLaunchKernel", &frame);
}

static uint64_t argument_bits(const struct machine *machine, const struct argument *argument) {
    const struct value *values = (const struct value *)argument->values->data;
    if (!argument->values->len)
        return 0;
    if (!argument->is_pointer)
        return resolve(machine, *values);
    if (argument->values->len == 1 && values->kind == VALUE_HANDLE)
        return (uintptr_t)&machine->handles[values->index];
    size_t unit = is_opaque(argument->type) ? sizeof(uint64_t) : argument->type->size;
    // With room to spare, since a complex factor is wider than what is recorded of it.
    uint8_t *block = g_malloc0((argument->values->len + 1) * sizeof(uint64_t));
    for (unsigned i = 0; i < argument->values->len; i++)
        memcpy(block + i * unit, &(uint64_t){resolve(machine, values[i])}, unit);
    return (uintptr_t)block;
}

int make_call(const struct machine *machine, const struct planned_call *planned) {
    const struct call *call = planned->call;
    const struct api_function *known =
        api_function(api_built_in, (size_t)call_process(call)->description->built_in[call->index]);
    struct frame frame = {0};
    for (unsigned i = 0; i < planned->arguments->len; i++) {
        size_t slot = api_param(api_built_in, known->first_param + i)->slot;
        if (slot + sizeof(uint64_t) > sizeof frame)
            give_up(machine, "%s has too many arguments", planned->name);
        memcpy((char *)&frame + slot,
               &(uint64_t){
                   argument_bits(machine, &g_array_index(planned->arguments, struct argument, i))},
               sizeof(uint64_t));
    }
    return call_function(machine, known->library, planned->major, planned->symbol, &frame);
}

void machine_start_gpu(const struct machine *machine) {
    uint64_t context = 0;
    MUST(machine, "cuInit", 0);
    MUST(machine, "cuDevicePrimaryCtxRetain", (uintptr_t)&context, 0);
    MUST(machine, "cuCtxSetCurrent", context);
}

struct machine machine_new(const struct plan *plan, struct replay *replay) {
    struct machine machine = {plan, replay, .buffers = g_new0(uint64_t, plan->buffers->len + 1),
                              .handles = g_new0(uint64_t, plan->handles->len + 1)};
    for (unsigned i = 0; i < plan->handles->len; i++)
        if (g_array_index(plan->handles, struct planned_handle, i).is_callers)
            machine.handles[i] = (uintptr_t)g_malloc0(CALLERS_HANDLE_BYTES);
    return machine;
}
