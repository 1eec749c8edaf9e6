// What the launcher and its helpers know of a run.
#pragma once

#include "tracer/format/directory.h"

#include <glib.h>

struct program {
    char *const *arguments;
    const char *output; // or NULL for the default
    const char *max_size, *memory_limit, *injection, *capture, *capture_budget; // as typed, or NULL
    bool records_all, pinpoints, checks_numerics, times_kernels, emits_lttng, skips_progress;
    bool is_live, is_quiet;
    int64_t watch_ns; // how long the GPU may stand still under --watch; or zero

    struct destination destination;
    char run[RUN_ID_BYTES];
    char *rings;  // their directory
    pid_t packer; // the one that the program was told of
};

// How far the program has got. The packer is sent it at the start and at the end.
struct outcome {
    pid_t pid;
    bool is_over;
    int status; // as wait gives it
    int64_t end_unix_ns, processor_ns;
};
