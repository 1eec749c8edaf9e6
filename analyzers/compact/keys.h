// Sets of calls, as GHashTables of their call_key.
#pragma once

#include "analyzers/model/tallies.h"

static inline GHashTable *keys_new(void) {
    return g_hash_table_new(hash_number, NULL);
}

static inline void keys_add_mark(GHashTable *keys, const struct call_mark *mark) {
    if (mark->stream)
        g_hash_table_add(keys, KEY(call_key(mark->stream, mark->number)));
}

static inline void keys_add_call(GHashTable *keys, const struct call *call) {
    if (call)
        g_hash_table_add(keys, KEY(call_key(call->stream, call->number)));
}

static inline void keys_add_all(GHashTable *keys, GHashTable *more) {
    if (more)
        FOR_EACH_VALUE (void, key, more)
            g_hash_table_add(keys, key);
}
