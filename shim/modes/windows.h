// The memory that a call may touch. The shim does not know how long a buffer is, so it takes a
// window from each pointer to the end of its allocation, and the analyzers cut that to size.
#pragma once

#include "shim/intercept/thread.h"

enum { MAX_WINDOWS = 48, MAX_HELD_POINTERS = 128, MAX_LAUNCH_PARAMETERS = 128 };

struct window {
    uint64_t size;
    bool is_on_host;              // a scalar that a cuDNN graph takes by value
    uint64_t pages_before;        // the blob that lists them, or zero
    struct note_non_finite scans; // has its address
};

struct windows {
    size_t count;
    struct window all[MAX_WINDOWS];
    // Of a launch: the blob of its parameters, or zero; and where each lies in it.
    uint64_t arguments, offsets[MAX_LAUNCH_PARAMETERS];
    size_t offset_count;
    // The pointers that descriptors were last given, since calls take them from there.
    struct held_pointer {
        uint64_t descriptor, pointer;
    } held[MAX_HELD_POINTERS];
    size_t held_count;
};

// Follows a call that succeeded, if it gives a descriptor pointers or destroys one.
void windows_follow_descriptor(struct windows *windows, const struct call_registers *call);

void windows_of_library_call(struct windows *windows, const struct call_registers *call,
                             bool saves_host_values);
// `kind` is as kernel_identify gives it. Returns false if the parameters cannot be read.
bool windows_of_launch(struct windows *windows, struct thread *thread,
                       const struct call_registers *call, int kind);

// One that lies inside another needs no copy of its own.
bool window_is_covered(const struct windows *windows, const struct window *window);
