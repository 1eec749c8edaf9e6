// Runs a program under the shim.
#pragma once

#include "tracer/format/directory.h"

#include <glib.h>

enum { EXIT_USAGE = 2, EXIT_CANNOT_START = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct program {
    char *const *arguments;
    const char *output; // or NULL for the default
    const char *max_size, *memory_limit, *injection, *capture, *capture_budget; // as typed, or NULL
    bool records_all, pinpoints, checks_numerics, times_kernels, emits_lttng, is_live, is_quiet;

    struct trace_place place;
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

// Ends this process as the program ended. Returns only if it could not be started, with the exit
// status for that, and has then said why.
int program_run(struct program *program);

// Has the loader list what a file needs, to nowhere, and returns the directory of that trace; or
// says why it cannot, and returns NULL.
char *program_list_needs(const char *path);
// Deletes that.
void program_remove_trace(const char *trace);
