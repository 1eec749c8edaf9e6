#include "analyzers/replay/machine.h"

#include <dlfcn.h>
#include <unistd.h>

_Static_assert(offsetof(struct frame, integers) == 32 && offsetof(struct frame, stack) == 176,
               "as in abi.py");

typedef int any_function(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, double, double,
                         double, double, double, double, double, double, struct stack_words);

void give_up(const struct machine *machine, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(machine->replay->text, sizeof machine->replay->text, format, arguments);
    va_end(arguments);
    machine->replay->has_reached_call = false;
    _exit(0);
}

int call_function(const struct machine *machine, enum api_library library, unsigned major,
                  const char *symbol, const struct frame *frame) {
    bool has_minor = major == 11 && library == API_RUNTIME;
    g_autofree char *file =
        g_strdup_printf("%s.so.%u%s", api_library_file(library), major, has_minor ? ".0" : "");
    void *loaded = dlopen(file, RTLD_NOW);
    any_function *function = loaded ? dlsym(loaded, symbol) : NULL;
    if (!function)
        give_up(machine, "%s", dlerror());
    const uint64_t *i = frame->integers;
    const double *f = frame->floats;
    return function(i[0], i[1], i[2], i[3], i[4], i[5], f[0], f[1], f[2], f[3], f[4], f[5], f[6],
                    f[7], frame->stack);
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
    struct frame frame = {.integers = {kernel, s[0], s[1], s[2], s[3], s[4]},
                          .stack = {{s[5], s[6], 0, (uintptr_t)parameters}}};
    return call_function(machine, API_DRIVER, 1, "cuLaunchKernel", &frame);
}
