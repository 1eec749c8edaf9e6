// The state of each process as its calls left it, and what went wrong on the way. Rules and views
// read this. It grows with the objects and call sites of a program, not with the length of a run.
#pragma once

#include "analyzers/model/contexts.h"
#include "analyzers/model/failures.h"
#include "analyzers/model/history.h"
#include "analyzers/model/job.h"
#include "analyzers/model/numerics.h"
#include "analyzers/model/progress.h"
#include "analyzers/model/rounds.h"
#include "analyzers/model/solvers.h"

struct thread_state {
    uint32_t tid;
    uint64_t context; // or a device's number, for its primary one
    uint64_t last_call;
    struct thread_round round;
    struct thread_group group;
    struct thread_failures failures;
};

struct state {
    const struct process *process;
    struct contexts contexts;
    struct memory memory;
    struct rounds rounds;
    struct kernels kernels;
    struct streams streams;
    struct progress progress;
    struct communicators communicators;
    struct objects *objects;
    struct histories histories;
    struct numerics numerics;
    struct solvers solvers;
    struct checks checks;
    struct failures failures;

    GHashTable *threads;
    struct thread_state *last_thread;
    uint64_t calls, removed_calls; // the second by --max-size, before it began
    GArray *followed;        // uint64_t, by track: its last call in an earlier turn; see follower.h
    int64_t last_attempt_ns; // when the last call began that was not a release

    bool has_gap;             // calls are missing, so it knows only of what came after
    GPtrArray *tracks_in_gap; // whose calls of just this time are missing
    GHashTable *checkable;    // the keys of the kept calls whose handles and buffers were kept too
    uint64_t kept_calls;      // how many of those have been followed
    bool is_checked;          // the call that is, or was last, being followed
};

// Whether a call said so or only the shim's thread saw it.
static inline bool has_faulted(const struct state *state) {
    return state->failures.fault.call || state->progress.fault.status;
}

struct model {
    struct trace *trace;
    GHashTable *states; // by process
    struct job job;
    uint64_t calls;
};

struct state *state_new(const struct process *process, enum history_use history);
void state_free(struct state *state);
// Follows one top-level call of the process.
void state_follow(struct state *state, const struct call *call);
// Likewise, but the call is neither checked nor taken for one that --max-size has kept.
void state_follow_unchecked(struct state *state, const struct call *call);

// After its trace has been woken again. Returns false if it cannot go on.
bool state_resume(struct state *state);
static inline bool state_has_followed(const struct state *state, uint64_t track, uint64_t number) {
    return track < state->followed->len &&
           number <= g_array_index(state->followed, uint64_t, track);
}
// A cursor that passes over most of the calls that it has followed.
struct cursor *state_cursor(const struct state *state);

// For --max-size: see struct tracker. The JSON is part of the trace format.
void state_keep(const struct state *state, GHashTable *keys);
bool state_is_undone_by(const struct state *state, const struct call *call);
json_t *state_save(const struct state *state, GHashTable *checkable);

// A model that has followed all of the trace.
struct model *model_build(struct trace *trace);
// `watch` is called before each top-level call is followed, and with NULL after a process's last.
// Processes are followed in parallel.
typedef void model_watcher(const struct state *state, const struct call *call, void *context);
struct model *model_build_watching(struct trace *trace, model_watcher *watch, void *context);
// A table of states by process, and a model that takes it and goes on from those that it has.
GHashTable *states_new(void);
struct model *model_complete(struct trace *trace, GHashTable *states);
void model_free(struct model *model);

struct state *model_state(const struct model *model, const struct process *process);
