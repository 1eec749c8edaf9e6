// The program's steps, such as a batch or a request, which nothing in a trace marks. The code calls
// them rounds. A thread begins one after a backward pass, or after it has waited for its kernels
// outside a model. So the layers of one pass, which allocate from one line too, are in one round.
#pragma once

#include "analyzers/model/holders.h"

struct thread_round {
    uint64_t number; // of the process's rounds; zero before its first allocation
    uint64_t launches_seen, backward_seen;
    bool has_waited;
};

struct rounds {
    uint64_t count, refused; // how many there were, and in how many memory was refused
    uint64_t last_refused;
    uint64_t backward_count; // of allocations
    GPtrArray *signs;        // the process's EVENT_ACTIVITY events
    struct index activities; // by stack, plus one
};

struct state;
enum activity rounds_activity(struct state *state, uint64_t stack);

struct step;
// Before the holder gets it.
void rounds_note_allocation(struct step *step, struct holder *holder);
void rounds_note_refusal(struct rounds *rounds);

static inline uint64_t rounds_unrefused(const struct rounds *rounds) {
    return rounds->count - rounds->refused;
}
