// Sets of calls, as GHashTables of their key_of_call.
#pragma once

#include "tracer/format/progress.h"
#include "tracer/read/call.h"
#include "tracer/read/saved.h"

// Names a call within its process, whatever other processes the trace has.
static inline uint64_t call_key(const struct track *track, uint64_t number) {
    return call_key_of(track->index, number);
}

static inline uint64_t key_of_call(const struct call *call) {
    return call_key(call->track, call->number);
}

static inline uint64_t key_of_mark(const struct call_mark *mark) {
    return mark->track ? call_key(mark->track, mark->number) : 0;
}

static inline GHashTable *keys_new(void) {
    return g_hash_table_new(hash_number, NULL);
}

static inline void keys_add_mark(GHashTable *keys, const struct call_mark *mark) {
    if (mark->track)
        g_hash_table_add(keys, KEY(key_of_mark(mark)));
}

static inline void keys_add_call(GHashTable *keys, const struct call *call) {
    if (call)
        g_hash_table_add(keys, KEY(key_of_call(call)));
}

static inline void keys_add_all(GHashTable *keys, GHashTable *more) {
    if (more)
        FOR_EACH_VALUE (void, key, more)
            g_hash_table_add(keys, key);
}
