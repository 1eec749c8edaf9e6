#include "shim/progress/queue.h"

#include "shim/base/map.h"
#include "shim/progress/cuda.h"
#include "shim/progress/graph.h"
#include "tracer/api/status.h"
#include "tracer/format/hash.h"

#include <sys/param.h>

// CUDA holds a thread up at about a thousand launches, so only a starved watcher gets near this.
enum { FIRST_ENTRIES = 2, MOST_ENTRIES = 1 << 18 };

static struct {
    struct spin lock;
    struct map by_key;
    struct queue *new, *spare; // the spare ones here have no events
    uint64_t count;
} queues;

static void push(struct queue **list, struct queue *queue) {
    queue->next = *list;
    *list = queue;
}

static struct ring *make_ring(uint64_t size) {
    struct ring *ring = arena_take(&heap, sizeof *ring + size * sizeof *ring->entries);
    if (ring)
        ring->mask = size - 1;
    return ring;
}

static struct queue *take_queue(struct context *context) {
    struct queue **spare = context->spare_queues ? &context->spare_queues : &queues.spare;
    struct queue *queue = *spare;
    if (queue)
        *spare = queue->next;
    else if (!TAKE(queue, 1) || !(queue->ring = make_ring(FIRST_ENTRIES)))
        return NULL;
    return queue;
}

static bool is_open(const struct queue *queue, uint64_t key) {
    return queue && __atomic_load_n(&queue->key, __ATOMIC_ACQUIRE) == key &&
           !__atomic_load_n(&queue->context->is_dead, __ATOMIC_ACQUIRE);
}

__attribute__((noinline)) static struct queue *find_or_open(void *stream, uint64_t key) {
    enum { NON_BLOCKING = 1 };
    spin_lock(&queues.lock);
    struct queue *queue = map_find(&queues.by_key, key);
    spin_unlock(&queues.lock);
    if (is_open(queue, key))
        return queue;
    void *handle = NULL;
    unsigned flags = 0;
    if (stream <= PER_THREAD_STREAM)
        cuda.current_context(&handle);
    else if (cuda.stream_context(stream, &handle) || cuda.stream_flags(stream, &flags))
        return NULL;
    struct context *context = context_of(handle);
    spin_lock(&queues.lock);
    if (!is_open(queue = map_find(&queues.by_key, key), key) &&
        (queue = context ? take_queue(context) : NULL)) {
        queue->context = context;
        queue->number = ++queues.count;
        queue->stream = stream;
        queue->order = stream == LEGACY_STREAM ? ORDER_LEGACY
                       : flags & NON_BLOCKING  ? ORDER_NON_BLOCKING
                                               : ORDER_BLOCKING;
        push(&queues.new, queue);
        if (map_put(&queues.by_key, key, queue))
            __atomic_store_n(&queue->key, key, __ATOMIC_RELEASE);
        else
            queue = NULL;
    }
    spin_unlock(&queues.lock);
    return queue;
}

static inline struct queue *lock_queue(struct thread *thread, void *stream) {
    uint64_t key = (uintptr_t)stream;
    if (stream <= PER_THREAD_STREAM) {
        void *context = NULL;
        cuda.current_context(&context);
        key = hash_mix(hash_mix(0, (uintptr_t)context),
                       stream == LEGACY_STREAM ? 0 : thread->track.tid) |
              1;
    }
    struct queue **recent = &thread->recent_queues[(hash_mix(0, key) >> 32) % RECENT_QUEUES];
    for (;;) {
        if (!is_open(*recent, key) && !(*recent = find_or_open(stream, key)))
            return NULL;
        spin_lock(&(*recent)->lock);
        if (is_open(*recent, key))
            return *recent;
        spin_unlock(&(*recent)->lock);
    }
}

// The old ring is never given back, since the watcher may be reading it.
__attribute__((noinline)) static bool grow(struct queue *queue) {
    uint64_t size = queue->ring->mask + 1;
    struct ring *ring = size < MOST_ENTRIES ? make_ring(2 * size) : NULL;
    if (!ring)
        return false;
    for (uint64_t at = queue->tail - size; at != queue->tail; at++)
        ring->entries[at & ring->mask] = *queue_entry(queue, at);
    __atomic_store_n(&queue->ring, ring, __ATOMIC_RELEASE);
    return true;
}

// A stream need not belong to the current context.
__attribute__((noinline)) static int create_event(const struct context *context, void **event) {
    enum { DISABLE_TIMING = 2 };
    void *made = NULL;
    int status = cuda.push_context(context->handle);
    if (status)
        return status;
    status = cuda.create_event(&made, DISABLE_TIMING);
    cuda.pop_context(&(void *){NULL});
    *event = status ? NULL : made;
    return status;
}

int queue_add(struct thread *thread, void *stream, bool is_kernel, struct executable *graph,
              int fault) {
    struct queue *queue = lock_queue(thread, stream);
    if (!queue)
        return fault ? fault : STATUS_OUT_OF_MEMORY;
    int status = STATUS_OUT_OF_MEMORY;
    uint64_t head = __atomic_load_n(&queue->head, __ATOMIC_ACQUIRE);
    if (queue->tail - head <= queue->ring->mask || grow(queue)) {
        struct entry *entry = queue_entry(queue, queue->tail);

        status = fault || entry->event ? fault : create_event(queue->context, &entry->event);
        status = status ? status : cuda.record_event(entry->event, stream);
        if (status && status_is_device_fault(API_DRIVER, status))
            queue->context->fault = status;
        if (!status || queue->context->fault) {
            entry->call = call_key_of(thread->track.index, thread->track.calls);
            entry->graph = graph;
            entry->is_launch = is_kernel || graph;
            if (graph)
                entry->graph_version = executable_note_launch(graph, stream);
            queue->has_graphs |= graph != NULL;
            __atomic_store_n(&queue->tail, queue->tail + 1, __ATOMIC_RELEASE);
        }
    }
    spin_unlock(&queue->lock);
    return status;
}

void queue_end_stream(void *stream) {
    spin_lock(&queues.lock);
    struct queue *queue = map_remove(&queues.by_key, (uintptr_t)stream);
    if (queue)
        __atomic_store_n(&queue->key, 0, __ATOMIC_RELEASE);
    spin_unlock(&queues.lock);
}

struct queue *queues_take_new(void) {
    spin_lock(&queues.lock);
    struct queue *list = queues.new;
    queues.new = NULL;
    spin_unlock(&queues.lock);
    return list;
}

void queue_advance(struct queue *queue, uint64_t head) {
    for (uint64_t at = queue->head; queue->has_graphs && at != head; at++)
        executable_release(queue_entry(queue, at)->graph);
    for (uint64_t at = head - MIN(head - queue->head, FINISHED_CALLS); at != head; at++)
        queue->finished_calls[at % FINISHED_CALLS] = queue_entry(queue, at)->call;
    __atomic_store_n(&queue->head, head, __ATOMIC_RELEASE);
}

bool queue_close(struct queue *queue) {
    if (!spin_try(&queue->lock))
        return false;
    bool is_empty = queue->head == queue->tail;
    if (is_empty) {
        spin_lock(&queues.lock);
        // After a reset another queue may have its key.
        if (queue->key && map_find(&queues.by_key, queue->key) == queue)
            map_remove(&queues.by_key, queue->key);
        __atomic_store_n(&queue->key, 0, __ATOMIC_RELEASE);
        queue->sighting = (struct sighting){0};
        queue->has_graphs = false;
        memset(queue->finished_calls, 0, sizeof queue->finished_calls);
        if (queue->context->is_dead)
            memset(queue->ring->entries, 0, (queue->ring->mask + 1) * sizeof(struct entry));
        push(queue->context->is_dead ? &queues.spare : &queue->context->spare_queues, queue);
        spin_unlock(&queues.lock);
    }
    spin_unlock(&queue->lock);
    return is_empty;
}

void queues_forget(void) {
    memset(&queues, 0, sizeof queues);
}
