// What the GPU did, under --kernels, and which call queued each piece.
#pragma once

#include "tracer/read/call.h"

struct work {
    int64_t start_ns, duration_ns;
    uint64_t detail; // the id of a kernel's name, or bytes
    uint32_t id, stream;
    uint16_t kind, device; // enum work_kind
};

// All of the process's, of struct work, by id and then by time.
GArray *work_read(const struct process *process);
// Those that this very call queued, one at a time. `*at` is zero at first.
const struct work *work_of_call(const GArray *all, const struct call *call, uint64_t *at);
// A kernel's mangled name, or words for a copy or fill.
const char *work_name(const struct process *process, const struct work *work);
