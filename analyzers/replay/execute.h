// Runs a plan on this machine's GPU and libraries, in a child process with a time limit.
#pragma once

#include "analyzers/replay/plan.h"

enum replay_end {
    REPLAY_IMPOSSIBLE, // a library, the GPU or the set-up failed, as `text` says
    REPLAY_RETURNED,   // with `status`, and its work ended with `work_status`
    REPLAY_CRASHED,    // with signal `status`
    REPLAY_HUNG,
};

// How the output agrees with another, in the range that agrees least.
struct agreement {
    const struct range *range; // NULL if nothing was compared
    struct difference difference;
    bool is_mismatch; // by more than rounding in its format explains
};

struct conditions {
    bool fills_card, is_without_tf32;
    unsigned seconds;
    // Shared memory for all ranges, or NULL. A run without TF32 compares with what another left.
    uint8_t *outputs;
};

struct replay {
    enum replay_end end;
    int status, work_status;
    uint64_t overrun_bytes; // written past the end of `overrun_buffer`
    unsigned overrun_buffer;
    struct agreement with_captured, with_reference, with_first_run;
    bool has_reached_call;
    char text[256];
};

struct replay plan_execute(const struct plan *plan, struct conditions conditions);
