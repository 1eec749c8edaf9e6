// What the shim and the analyzers must agree on about the GPU's progress.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { CALL_NUMBER_BITS = 48 };

static inline uint64_t call_key_track(uint64_t key) {
    return key >> CALL_NUMBER_BITS;
}

static inline uint64_t call_key_number(uint64_t key) {
    return key & ((UINT64_C(1) << CALL_NUMBER_BITS) - 1);
}

// Names a call within its process.
static inline uint64_t call_key_of(uint64_t track_index, uint64_t number) {
    return track_index << CALL_NUMBER_BITS | call_key_number(number);
}

enum { FINISHED_CALLS = 8 }; // of a progress event

// The legacy default stream of a context and its blocking streams wait for each other.
enum stream_order { ORDER_NON_BLOCKING, ORDER_BLOCKING, ORDER_LEGACY };

// CUgraphNodeType
enum node_type {
    NODE_KERNEL,
    NODE_COPY,
    NODE_FILL,
    NODE_HOST,
    NODE_CHILD_GRAPH,
    NODE_EMPTY,
    NODE_WAIT,
    NODE_RECORD,
    NODE_ALLOCATE = 10,
    NODE_FREE,
    NODE_MEMORY_OPERATIONS,
    NODE_CONDITIONAL,
};

// Whether a kernel that did not come from one of NVIDIA's libraries is likely the user's own, and
// not a framework's. `caller` is the file that launched it. Either may be NULL. This decides only
// where marks go and what is listed first, never what is blamed.
bool kernel_is_users(const char *name, const char *caller);
