// Runs a program under the shim, and packs its trace while it runs.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { EXIT_USAGE = 2, EXIT_CANNOT_START = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };

struct program {
    char *const *arguments;
    const char *output; // or NULL for the default
    const char *max_size, *memory_limit, *injection, *capture, *capture_budget; // as typed, or NULL
    bool records_all, pinpoints, checks_numerics, times_kernels, emits_lttng, is_live;
    bool only_lists; // the loader lists what it needs, to nowhere, and does not run it

    char *trace;
    GHashTable *stems; // of its processes' files
    pid_t pid;
    bool shares_trace; // with the other ranks of a job
    bool was_traced, trouble_was_said;
    int status, signal; // as a shell would give them; the signal is zero after an exit
    int64_t end_unix_ns;
};

// Returns zero if the program ran. Otherwise it has said why not, and returns the exit status.
int program_run(struct program *program);

struct json_t;
// Writes how the program ended, and `facts` if there are any, into the trace.
void program_record_end(const struct program *program, struct json_t *facts);

// Ends this process as the program ended.
_Noreturn void program_imitate_end(const struct program *program);

// Deletes a trace that this process made.
void program_remove_trace(const char *trace);
