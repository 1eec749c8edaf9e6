// A mode is an option of the shim that works around calls. Each registers itself here at start-up,
// so that the layers below it do not know it.
#pragma once

#include "shim/intercept/thread.h"

// Any of the functions may be NULL.
struct mode {
    size_t thread_bytes; // of state for each thread
    // Calls of the functions that it concerns never take a shortcut.
    bool (*concerns)(const struct binding *binding);
    void (*before)(struct thread *thread, struct call_registers *call);
    // The next two run quietly, for any call that takes no shortcut: before its results are
    // recorded, and after. The first returns the status that the call now has.
    int (*returned)(struct thread *thread, struct call_registers *call, int status);
    void (*after)(struct thread *thread, const struct call_registers *call, int status);

    void (*driver_started)(unsigned cuda_major);
    void (*device_faulted)(void);
    uint64_t (*card_size)(uint64_t total); // as the program is to see it
};

void mode_register(const struct mode *mode);
// Zeroed at first. NULL if there is no memory for it.
void *mode_state(struct thread *thread, const struct mode *mode);

// The registered ones, and then NULL.
extern const struct mode *modes[MAX_MODES + 1];

#define FOR_EACH_MODE(name, member)                                                                \
    for (const struct mode **name##_at = modes, *name; (name = *name##_at); name##_at++)           \
        if (name->member)

// Unless it is NULL, it is given each entry and exit of a function just after that is recorded.
extern void (*record_listener)(struct thread *thread, const uint8_t *record, uint32_t function);
