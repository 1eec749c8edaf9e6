// For each stream in use, the calls that have not been seen to finish, each with an event behind
// it.
//
// The threads that launch add at the tail, in turns. The watcher takes from the head without a
// lock, since a thread that adds may be held up by the very hang that the watcher is to report.
#pragma once

#include "shim/intercept/thread.h"
#include "shim/progress/context.h"
#include "tracer/format/progress.h"

#define LEGACY_STREAM ((void *)1)
#define PER_THREAD_STREAM ((void *)2)

struct entry {
    void *event; // it stays with this place in the ring
    uint64_t call;
    struct executable *graph; // a reference; or NULL
    uint64_t graph_version;
    bool is_launch;
};

struct ring {
    uint64_t mask;
    struct entry entries[];
};

// Its memory never becomes anything but another queue, so an old pointer may still be looked at.
struct queue {
    struct spin lock;
    uint64_t key; // zero once its stream is gone
    struct context *context;
    struct ring *ring;
    uint64_t head, tail;

    uint64_t finished_calls[FINISHED_CALLS]; // of the entries before the head, by their places
    bool has_graphs;

    uint64_t number;
    void *stream;
    enum stream_order order;
    struct queue *next;

    // What the watcher has seen, with times on the monotonic clock.
    struct sighting {
        uint64_t tail, position; // inside the graph at the head
        uint64_t changed;        // when the head, the tail or the position last did
        uint64_t since, seen;    // the first and last time that it stood at this head and position
        uint64_t reported, reported_tail;
        bool was_busy_at_fault;
    } sighting;
};

static inline struct entry *queue_entry(const struct queue *queue, uint64_t index) {
    struct ring *ring = __atomic_load_n(&queue->ring, __ATOMIC_ACQUIRE);
    return &ring->entries[index & ring->mask];
}

static inline uint64_t queue_tail(const struct queue *queue) {
    return __atomic_load_n(&queue->tail, __ATOMIC_ACQUIRE);
}

// Adds the thread's latest call, and returns the driver's status for its event. After a fault,
// which the call may have returned itself, the entry is added all the same.
int queue_add(struct thread *thread, void *stream, bool is_kernel, struct executable *graph,
              int fault);
void queue_end_stream(void *stream);

// The rest are the watcher's.

// The queues that were opened since the last time, as a list.
struct queue *queues_take_new(void);
// The entries before `head` are done with.
void queue_advance(struct queue *queue, uint64_t head);
// Returns false if it has got more work after all.
bool queue_close(struct queue *queue);

void queues_forget(void);
