// Whether CUDA has started, and which device or context each thread works on.
#pragma once

#include "analyzers/model/evaluate.h"

struct step;

struct contexts {
    struct call_mark initialised; // the call in which cuInit first succeeded
    struct call_mark made, ended; // the latest of each
    bool has_peer_access;
};

// The thread's device, or -1 if that is not known.
int current_device(const struct step *step);
// The device that this call has reset, or -1.
int device_reset_by(const struct step *step, const struct call *call);
