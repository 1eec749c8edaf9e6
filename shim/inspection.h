// --capture and --check-numerics: looks at device memory before and after a call.
//
// The shim does not know how long a buffer is, so it looks at a window from each pointer to the end
// of its allocation, and the analyzers cut that to size. It waits for the GPU on both sides of the
// call, and so leaves alone every call that is made while a graph is being captured.
#pragma once

#include "kernels/kernels.h"
#include "shim/binding.h"
#include "tracer/format/schema.h"

struct thread;
struct call_registers;

enum { MAX_WINDOWS = 48, MAX_SETTINGS = 128, MAX_LAUNCH_PARAMETERS = 128 };

struct window {
    uint64_t address, size;
    bool is_on_host;       // a scalar that a cuDNN graph takes by value
    uint64_t pages_before; // the blob that lists them, or zero
    struct note_non_finite scans;
};

struct inspection {
    const struct call_registers *call; // NULL unless one is being inspected
    bool captures;
    size_t window_count, argument_count;
    struct window windows[MAX_WINDOWS];
    uint64_t arguments,
        offsets[MAX_LAUNCH_PARAMETERS]; // a launch's blob, and where each lies in it
    // The pointers that descriptors were last given, since calls take them from there.
    struct descriptor_pointer {
        uint64_t descriptor, pointer;
    } settings[MAX_SETTINGS];
    size_t setting_count;
};

void inspection_configure(void);
bool inspection_concerns(const struct binding *binding);

// Before the call's entry is recorded; and, quietly, after its end is.
void inspection_before(struct thread *thread, const struct call_registers *call);
void inspection_after(struct thread *thread, const struct call_registers *call, int status);
