// What the model knew when a call failed, and what became of each failure.
#pragma once

#include "analyzers/model/checks.h"
#include "analyzers/model/pending.h"

struct state;

// A GPU's memory, as it was when a call failed.
struct memory_snapshot {
    int device;
    uint64_t free, total;   // `total` is zero if they are not known
    uint64_t held;          // by this process's recorded allocations
    bool may_hold_more;     // some of its calls are missing
    GArray *holders;        // NULL if memory was not short, or if very many failures have them
    uint64_t round;         // as in struct remainder
    enum activity activity; // of the call
    uint64_t largest_gap;   // in the pool that refused; or zero
    const struct call *card_refusal; // that the pool had got just before it refused; or NULL
    const struct call *asked_nvml;   // has the latest NOTE_PROCESSES; or NULL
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
    struct call_mark other_context; // made one of its handles for another device or context
    const char *other_context_subject;
    const struct failure *origin; // for cudaGetLastError: what left the error
    uint64_t work_since_origin;

    bool was_noticed;     // the program fetched the error at once
    bool was_retried;     // the same thing later succeeded
    bool thread_went_on;  // its thread later did other work or got memory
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
    uint64_t launches_so_far;
    struct call_mark last_wait;
    const struct call *failed_allocation; // not made good since; or NULL
    uint64_t later_failures;
};

struct thread_failures {
    uint64_t work;           // how many of its calls have done any
    struct pending open;     // those after which it has not yet gone on
    GHashTable *failed_work; // since the last work that succeeded; a set
    bool has_open;           // either may have some
    struct failure *last_of_runtime;
    const struct call *failed_allocation;
};

struct failures {
    GPtrArray *all;
    GHashTable *by_site;
    struct pending unretried; // failures of work
    bool has_unretried;       // it may have some
    GQueue with_holders;      // those whose snapshots have them, oldest first
    uint64_t holders_copied;
    struct fault fault;
    GPtrArray *unfinished; // of struct failure, for calls that never returned
    const struct call *failed_init, *asked_nvml;
    struct call_mark last_work;
};

void thread_failures_init(struct thread_failures *failures);
void thread_failures_clear(struct thread_failures *failures);

// What became of the failures that are still open cannot be known.
void failures_lose_outcomes(struct state *state);

// The failures of that function from that place, with that status; or NULL.
struct failure *failure_like(const struct state *state, const struct call *call);

// Of struct descriptor_use.
GPtrArray *descriptors_of(const struct state *state, const struct call *call);
