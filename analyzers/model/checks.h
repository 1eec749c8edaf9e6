// Checks calls against their contracts and against the model, whatever status they returned.
#pragma once

#include "analyzers/model/memory.h"
#include "analyzers/model/streams.h"

// In order of weight: of several in one call, the first kind is the cause.
enum violation_kind {
    VIOLATION_DESTROYED, // a handle, after its release
    VIOLATION_FREED,
    VIOLATION_WRAPPED,     // a size that can only be a negative number
    VIOLATION_REQUIREMENT, // `value` against `bound`
    VIOLATION_LIMIT,
    VIOLATION_WRONG_SIDE,   // device memory where host memory is needed, or the wrong free
    VIOLATION_BOUNDS,       // needs `value` bytes, and has `bound`
    VIOLATION_INTERIOR,     // a free of an address inside an allocation
    VIOLATION_REGISTERED,   // host memory that is pinned already
    VIOLATION_OTHER_DEVICE, // memory of another GPU than `value`, without peer access
    VIOLATION_UNKNOWN,      // a pointer to the device in no known allocation: only a suspicion
};

// The latest of those of one clause at one call site.
struct violation {
    enum violation_kind kind;
    const struct call *call;     // top-level
    const struct clause *clause; // NULL for a kernel's parameter
    char *subject;
    value_t value, bound;
    uint64_t address;
    struct allocation allocation;    // if it is about one
    struct call_mark made, released; // of the allocation or handle
    struct call_mark captured;       // for a graph's kernel: its launch during capture
    const struct kernel *kernel;
    uint64_t count;
    int64_t first_ns;
};

struct checks {
    GHashTable *by_site;
    GPtrArray *violations;
    GPtrArray *of_call;         // those of the call being followed
    GHashTable *graph_verified; // the count of frees when each graph's nodes were last checked
};

struct violation *violation_copy(const struct violation *violation);
void violation_free(void *data);
