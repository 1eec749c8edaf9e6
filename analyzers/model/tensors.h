// cuDNN's backend graphs. A plan is built from descriptors within descriptors, which may be
// destroyed on the way; so each one carries a list of the tensors beneath it.
#pragma once

#include "analyzers/model/objects.h"

enum { MAX_TENSOR_RANK = 12 };

struct tensor {
    const char *role;      // the attribute that it was first given as, or NULL
    const char *type_name; // or NULL
    int64_t uid, bytes;    // `bytes` is zero if it needs no device memory, or if that is unknown
    char title[32];        // "tensor 120"
    bool is_on_host, is_float32;
    unsigned rank;
    int64_t sizes[MAX_TENSOR_RANK], strides[MAX_TENSOR_RANK];
};

struct tensors {
    unsigned count;
    struct tensor tensors[];
};

// A buffer that cudnnBackendExecute is given.
struct backend_buffer {
    const struct tensor *tensor; // NULL for the workspace
    uint64_t address;
    int64_t bytes; // zero for a factor on the host
};

void tensors_release(struct tensors *tensors);

// Follows a call that has a backend clause.
void backend_apply(struct objects *objects, const struct call *call, const struct clause *clause);

// For cudnnBackendExecute: fills `buffers`, and returns how many there are.
unsigned backend_buffers(const struct objects *objects, const struct call *call,
                         const struct clause *clause, struct backend_buffer *buffers,
                         unsigned most);
// Whether it lets float32 work run in TF32.
bool call_allows_tf32(const struct objects *objects, const struct call *call);
