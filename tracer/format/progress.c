#include "tracer/format/progress.h"

#include <string.h>

static bool begins_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

bool kernel_is_users(const char *name, const char *caller) {
    // What Inductor, CuPy and XLA generate.
    if (!name || begins_with(name, "triton_") || begins_with(name, "cupy_") ||
        begins_with(name, "wrapped_") || (!begins_with(name, "_Z") && strstr(name, "fusion")))
        return false;
    // A package launches its own kernels, which are C++, and also those that it compiles for users.
    return !caller || !strstr(caller, "-packages/") || !begins_with(name, "_Z");
}
