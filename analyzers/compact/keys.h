// Sets of calls, as GHashTables of their key_of_call.
#pragma once

#include "analyzers/model/tallies.h"

static inline GHashTable *keys_new(void) {
    return g_hash_table_new(hash_number, NULL);
}

static inline void keys_add_mark(GHashTable *keys, const struct call_mark *mark) {
    if (mark->stream)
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
