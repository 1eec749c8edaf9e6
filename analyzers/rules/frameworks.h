// Frameworks that pool device memory, and their switches.
#pragma once

#include "analyzers/model/memory.h"

struct framework {
    const char *file; // part of the path of the library that allocates
    const char *pool;
    const char *use_less, *leave_room, *stop_leak;
    const char *no_tf32; // or NULL
};

// The one whose allocator is on this stack; or the first that the process has loaded. Or NULL.
const struct framework *framework_of_stack(const struct process *process, uint64_t stack);
const struct framework *framework_of_process(const struct process *process);

// "PyTorch's caching allocator", "cuBLAS", or the file that made the call.
const char *holder_owner(const struct holder *holder);
