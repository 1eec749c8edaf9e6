#include "analyzers/model/pending.h"

void pending_init(struct pending *pending) {
    pending->all = g_hash_table_new(NULL, NULL);
    pending->by_key =
        g_hash_table_new_full(hash_number, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
}

void pending_clear(struct pending *pending) {
    g_hash_table_unref(pending->all);
    g_hash_table_unref(pending->by_key);
}

void pending_empty(struct pending *pending) {
    g_hash_table_remove_all(pending->all);
    g_hash_table_remove_all(pending->by_key);
}

void pending_add(struct pending *pending, void *failure, uint64_t key) {
    GHashTable *alike = g_hash_table_lookup(pending->by_key, KEY(key));
    if (!alike)
        g_hash_table_insert(pending->by_key, KEY(key), alike = g_hash_table_new(NULL, NULL));
    g_hash_table_add(alike, failure);
    g_hash_table_add(pending->all, failure);
}

GHashTable *pending_take(struct pending *pending, uint64_t key) {
    void *alike = NULL;
    g_hash_table_steal_extended(pending->by_key, KEY(key), NULL, &alike);
    return alike;
}
