// What a GPU core dump, written under --pinpoint, says about a fault.
#pragma once

#include "tracer/read/trace.h"

// The driver fills in the host and the pid. The run's tag and CORE_SUFFIX follow.
#define CORE_DUMP_START "%h-%p-"
// No tensor data; only the code and where each thread was.
#define CORE_DUMP_FLAGS                                                                            \
    "skip_global_memory,skip_shared_memory,skip_local_memory,skip_constbank_memory,skip_"          \
    "nonrelocated_elf_images"

struct core_dump {
    const char *kernel; // mangled
    const char *what;   // "accessed an illegal address"
    const char *file;   // NULL if the code has no line information
    int line;
    int threads; // of the warp that were running, from `thread` on; zero if it had exited
    int block[3], thread[3];
};

// Returns false if the process left no dump that names a fault; one that names none is added to the
// trace's problems. The texts last until text_release.
bool core_dump_read(const struct process *process, struct core_dump *dump);
