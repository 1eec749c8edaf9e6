// Whether the process that writes a ring still runs. A pid alone could have been reused.
#pragma once

#include "tracer/format/format.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

enum liveness {
    PROCESS_OVER,
    PROCESS_RUNS,
    PROCESS_OUT_OF_SIGHT, // on another machine, or in another container
};

// Fills in the identity of a process that the calling one can see.
void liveness_identify(struct ring_header *header, pid_t pid);
enum liveness liveness_of(const struct ring_header *header);

// The calling process's. Containers on one host may share its name, and use the same pids.
uint64_t pid_namespace(void);
// The letter that ps shows, such as T for stopped; zero if the process is gone.
int process_state(uint64_t pid);

// Reads the start of a small file as text, without stdio or a cancellation point. Returns its
// length.
size_t read_small_file(const char *path, char *text, size_t size);
