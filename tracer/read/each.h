// Loops over GLib's containers.
#pragma once

#include <glib.h>
#include <stdint.h>

// `name` is each pointer of a GPtrArray.
#define FOR_EACH(type, name, array)                                                                \
    for (type **name##_at = (type **)(array)->pdata, *name = NULL;                                 \
         (array)->len && name##_at < (type **)(array)->pdata + (array)->len &&                     \
         ((name = *name##_at), TRUE);                                                              \
         name##_at++)

// `name` is each value of a GHashTable.
#define FOR_EACH_VALUE(type, name, table)                                                          \
    for (GHashTableIter name##_at,                                                                 \
         *name##_once = (g_hash_table_iter_init(&name##_at, table), &name##_at);                   \
         name##_once; name##_once = NULL)                                                          \
        for (type *name = NULL; g_hash_table_iter_next(&name##_at, NULL, (void **)&name);)

// A 64-bit number as the key of a table made with g_hash_table_new(hash_number, NULL).
#define KEY(number) ((void *)(uintptr_t)(number))

static inline guint hash_number(gconstpointer key) {
    return (guint)((uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
