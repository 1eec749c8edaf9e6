// The state of each process as its calls left it, and what went wrong on the way. Rules and views
// read this. It grows with the objects and call sites of a program, not with the length of a run.
#pragma once

#include "analyzers/model/checks.h"
#include "analyzers/model/communicators.h"
#include "analyzers/model/numerics.h"
#include "analyzers/model/objects.h"
#include "analyzers/model/pending.h"

// A GPU's memory, as it was when a call failed.
struct memory_snapshot {
    int device;
    uint64_t free, total; // `total` is zero if they are not known
    uint64_t held;        // by this process's recorded allocations
    bool may_hold_more;   // some of its calls are missing
    GArray *holders;      // NULL if memory was not short, or if very many failures have them
    const struct call *asked_nvml; // has the latest NOTE_PROCESSES; or NULL
};

// All failures of one function, with one status, at one call site. The details are the latest's.
struct failure {
    const struct call *call; // top-level
    uint64_t count;
    int64_t first_ns;

    GPtrArray *violations;
    GPtrArray *descriptors; // of struct descriptor_use
    struct memory_snapshot memory;
    GList among_with_holders;
    const struct kernel *kernel; // of a launch
    const struct call *load;     // that loaded the code in question, or NULL
    const struct call *upstream; // an earlier failure whose missing result this call used
    struct call_mark capture;    // began a capture that was under way
    const struct call *capture_offender;
    struct call_mark other_place; // made one of its handles for another device or context
    const char *other_place_subject;
    const struct failure *origin; // for cudaGetLastError: what left the error
    uint64_t work_since_origin;

    bool was_noticed;     // the program fetched the error at once
    bool was_retried;     // the same thing later succeeded
    bool was_overtaken;   // its thread later did other work or got memory
    bool outcome_is_lost; // the calls after it are missing
    uint64_t output;      // the buffer that it would have written, or zero
    uint64_t work_before;
};

// What one of a call's descriptors held.
struct descriptor_use {
    const char *subject;
    const struct call *setter;
    struct tensors *tensors;
};

// The first sign that a kernel had faulted.
struct fault {
    const struct call *call; // top-level; NULL if there was none
    unsigned inner;          // the index in it of the call that returned the fault
    GPtrArray *descriptors;
    GPtrArray *launches;   // not known to have finished
    GPtrArray *violations; // of calls that were accepted and not known to have finished
    GArray *pointers;      // struct allocation: those that the launches' parameters were in
    struct call_mark last_wait;
    const struct call *failed_allocation; // not made good since; or NULL
    uint64_t later_failures;
};

// Calls of one function that were allowed less than float32.
struct reduced_precision {
    const struct call *first;
    GPtrArray *descriptors;
    uint64_t count;
};

struct thread_state {
    uint32_t tid;
    uint64_t place, work, last_call;
    struct pending open_failures; // not yet overtaken
    GHashTable *failed_work;      // since the last work that succeeded; a set
    bool has_open_failures;       // either may have some
    struct failure *last_runtime_failure;
    const struct call *failed_allocation;
};

struct state {
    const struct process *process;
    struct objects *objects;
    struct memory memory;
    struct kernels kernels;
    struct streams streams;
    struct checks checks;
    struct communicators communicators;
    struct activity activity;
    GHashTable *threads;
    struct thread_state *last_thread;
    uint64_t calls;
    GHashTable *symbols; // the size of each device variable, by its host address

    GPtrArray *failures;
    GHashTable *failures_by_site;
    struct pending unretried; // failures of work
    bool has_unretried;       // it may have some
    GQueue with_holders;      // the failures whose snapshots have them, oldest first
    uint64_t holders_copied;
    struct fault fault;
    GPtrArray *unfinished; // of struct failure, for calls that never returned
    GPtrArray *reduced_precision;
    struct non_finite non_finite;
    GPtrArray *kept; // calls that the above point at

    struct call_mark initialised; // the call in which cuInit first succeeded
    const struct call *failed_init, *asked_nvml;
    bool has_gap;              // calls are missing, so it knows only of what came after
    GPtrArray *streams_in_gap; // whose calls of just this time are missing
    GHashTable *judged;        // the keys of the kept calls that can be checked
    uint64_t kept_calls;       // how many of those have been followed
    struct call_mark kept_peak;
    bool was_judged; // the last call was checked
    bool has_peer_access;
    int64_t last_attempt_ns; // when the last call began that was not a release
    struct call_mark context_made, context_ended, last_work; // the latest of each
};

struct model {
    struct trace *trace;
    GHashTable *states; // by process
    uint64_t calls;
};

struct state *state_new(const struct process *process);
// Follows one top-level call of the process.
void state_follow(struct state *state, const struct call *call);
// Likewise, but the call is neither checked nor taken for one that --max-size has kept.
void state_replay(struct state *state, const struct call *call);
void state_free(struct state *state);

// A model that has followed all of the trace.
struct model *model_build(struct trace *trace);
// `watch` is called before each top-level call is followed, and with NULL after a process's last.
// Processes are followed in parallel.
typedef void model_watcher(const struct state *state, const struct call *call, void *context);
struct model *model_build_watching(struct trace *trace, model_watcher *watch, void *context);
void model_free(struct model *model);

struct state *model_state(const struct model *model, const struct process *process);
