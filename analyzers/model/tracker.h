// A tracker follows one kind of state through a process's calls. model.c lists them, and calls
// each member that is not NULL, in the order of that list.
#pragma once

#include "analyzers/model/keys.h"
#include "analyzers/model/model.h"

// What is known while one top-level call is followed.
struct step {
    struct state *state;
    struct thread_state *thread;
    const struct call *root;
    bool is_flawless; // it returned success, and so did all inside it
    const struct kernel *launched;
};

// Besides its clauses, these are what a top-level call can have.
#define ANY_CALL (UINT64_C(1) << 63)
#define FACTORS (UINT64_C(1) << 62)
#define TROUBLE                                                                                    \
    (UINT64_C(1)                                                                                   \
     << 61) // it or a call inside it did not succeed, or one before has not been got past
#define HISTORY (UINT64_C(1) << 60) // the state keeps histories
#define WORK (UINT64_C(1) << 59)    // it does work or allocates

struct tracker {
    void (*init)(struct state *state);
    void (*clear)(struct state *state);

    // For a top-level call: `begin`; `follow` for the calls inside it; `review`; `follow` for the
    // call itself; `end`. A call is followed only if it has one of `clauses`, and the other three
    // are only for one that has one of `attends`.
    uint64_t clauses, attends;
    void (*begin)(struct step *step);
    void (*follow)(struct step *step, const struct call *call);
    void (*review)(struct step *step);
    void (*end)(struct step *step);

    // Calls before this one are lost, so nothing that was known can be relied on.
    void (*forget)(struct state *state, const struct call *call);

    // The catalog has been read again, and may say more. Returns false if that changes what
    // earlier calls meant.
    bool (*resume)(struct state *state);

    // --max-size keeps the calls that `keep` names, and then each that `is_undone_by` says ends
    // what kept ones began. What those cannot tell, such as counts, is saved beside them, and is
    // loaded after the last of them.
    void (*keep)(const struct state *state, GHashTable *keys);
    bool (*is_undone_by)(const struct state *state, const struct call *call);
    void (*save)(const struct state *state, json_t *saved);
    void (*load)(struct state *state, const json_t *saved);
};

extern const struct tracker context_tracker, memory_tracker, block_tracker, round_tracker,
    kernel_tracker, stream_tracker, progress_tracker, communicator_tracker, object_tracker,
    history_tracker, numerics_tracker, solver_tracker, check_tracker, failure_tracker;

// The runtime's call and the driver's inside it are one act.
static inline bool is_repeated_outside(const struct call *call, enum clause_kind kind) {
    const struct call *parent = call - call->parent;
    return call->parent && parent->function->library == API_RUNTIME &&
           call_has_clause(parent, kind);
}

// Adds a row to the list of that name.
void save_row(json_t *saved, const char *name, json_t *row);
// Loads each row of that list into the object that has its key.
typedef uint64_t key_function(const void *object);
void load_rows(const json_t *saved, const char *name, const GPtrArray *objects,
               key_function *key_of, const struct saved_field *fields);
