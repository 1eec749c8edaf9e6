// Runs a plan on this machine's GPU and libraries, in a child process with a time limit.
#pragma once

#include "analyzers/replay/plan.h"

enum replay_end {
    REPLAY_IMPOSSIBLE, // a library, the GPU or the set-up failed, as `text` says
    REPLAY_RETURNED,   // with `status`, and its work ended with `work_status`
    REPLAY_CRASHED,    // with signal `status`
    REPLAY_HUNG,
};

struct replay {
    enum replay_end end;
    int status, work_status;
    uint64_t overrun_bytes; // written past the end of `overrun_buffer`
    unsigned overrun_buffer;
    bool has_reached_call;
    char text[256];
};

struct replay plan_execute(const struct plan *plan, bool fills_card, unsigned seconds);
