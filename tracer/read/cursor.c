#include "tracer/read/cursor.h"

#include "tracer/read/feed.h"

struct reader {
    const struct call *call, *end; // in its track's batch
    int64_t key;
    unsigned place;
};

struct cursor {
    enum call_order order;
    struct feed *feed;
    struct reader *heap; // by key
    size_t heap_size;
    int64_t runner_up; // the second key
    bool has_started;
};

static bool next_batch(struct cursor *cursor, struct reader *reader) {
    const struct batch *batch = feed_take(cursor->feed, reader->place);
    if (batch) {
        reader->call = batch->calls;
        reader->end = batch->calls + batch->count;
    }
    return batch;
}

static void set_key(struct reader *reader, enum call_order order) {
    reader->key = order == ORDER_OF_EFFECT ? call_effect_ns(reader->call) : reader->call->start_ns;
}

static void sift_down(struct cursor *cursor, size_t at) {
    struct reader *heap = cursor->heap;
    for (size_t child; (child = 2 * at + 1) < cursor->heap_size; at = child) {
        child += child + 1 < cursor->heap_size && heap[child + 1].key < heap[child].key;
        if (heap[at].key <= heap[child].key)
            break;
        struct reader earlier = heap[child];
        heap[child] = heap[at];
        heap[at] = earlier;
    }
    cursor->runner_up = INT64_MAX;
    for (size_t child = 1; child < MIN(cursor->heap_size, 3); child++)
        cursor->runner_up = MIN(cursor->runner_up, heap[child].key);
}

struct cursor *cursor_new(const GPtrArray *tracks, enum call_order order) {
    struct cursor *cursor = g_new0(struct cursor, 1);
    cursor->order = order;
    cursor->feed = feed_new(tracks);
    cursor->heap = g_new(struct reader, tracks->len);
    for (unsigned place = 0; place < tracks->len; place++) {
        struct reader reader = {.place = place};
        if (next_batch(cursor, &reader)) {
            set_key(&reader, order);
            cursor->heap[cursor->heap_size++] = reader;
        }
    }
    for (size_t at = cursor->heap_size; at-- > 0;)
        sift_down(cursor, at);
    return cursor;
}

const struct call *cursor_next(struct cursor *cursor) {
    struct reader *reader = cursor->heap;
    if (!cursor->heap_size || !cursor->has_started) {
        cursor->has_started = true;
        return cursor->heap_size ? reader->call : NULL;
    }
    reader->call += reader->call->size;
    if (reader->call < reader->end || next_batch(cursor, reader)) {
        // Another thread wrote these, so they are not in this core's cache.
        __builtin_prefetch((const char *)reader->call + 1536);
        __builtin_prefetch((const char *)reader->call + 1600);
        __builtin_prefetch(reader->call->args + 1024);
        set_key(reader, cursor->order);
        if (reader->key <= cursor->runner_up)
            return reader->call;
    } else {
        *reader = cursor->heap[--cursor->heap_size];
    }
    sift_down(cursor, 0);
    return cursor->heap_size ? reader->call : NULL;
}

void cursor_free(struct cursor *cursor) {
    feed_free(cursor->feed);
    g_free(cursor->heap);
    g_free(cursor);
}
