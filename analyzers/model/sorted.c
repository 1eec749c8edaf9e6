#include "analyzers/model/sorted.h"

#include <string.h>

enum { BLOCK_ENTRIES = 128 };

// Both levels are arrays of these. A block's key is not above any in it, and the first's is zero.
struct entry {
    uint64_t key;
    void *value;
};

struct block {
    unsigned count;
    struct entry entries[BLOCK_ENTRIES];
};

static struct entry *top(const struct sorted *sorted) {
    return (struct entry *)sorted->blocks->data;
}

void sorted_init(struct sorted *sorted) {
    *sorted = (struct sorted){g_array_new(FALSE, FALSE, sizeof(struct entry)), 0};
    g_array_append_vals(sorted->blocks, &(struct entry){0, g_new0(struct block, 1)}, 1);
}

void sorted_clear(struct sorted *sorted) {
    for (unsigned i = 0; i < sorted->blocks->len; i++)
        g_free(top(sorted)[i].value);
    g_array_unref(sorted->blocks);
}

// How many of the entries have a key that is not above this one. No branch depends on a key.
static unsigned rank(const struct entry *entries, unsigned count, uint64_t key) {
    if (!count || entries[count - 1].key <= key)
        return count;
    const struct entry *at = entries;
    for (; count > 1; count -= count / 2)
        at += at[count / 2].key <= key ? count / 2 : 0;
    return (unsigned)(at - entries) + (at->key <= key);
}

static struct block *block_for(struct sorted *sorted, uint64_t key) {
    const struct entry *blocks = top(sorted);
    unsigned at = sorted->last_block;
    if (key < blocks[at].key || (at + 1 < sorted->blocks->len && key >= blocks[at + 1].key))
        sorted->last_block = rank(blocks, sorted->blocks->len, key) - 1;
    return blocks[sorted->last_block].value;
}

void *sorted_floor(struct sorted *sorted, uint64_t key) {
    const struct block *block = block_for(sorted, key);
    unsigned at = rank(block->entries, block->count, key);
    if (!at && sorted->last_block) {
        block = top(sorted)[sorted->last_block - 1].value;
        at = block->count;
    }
    return at ? block->entries[at - 1].value : NULL;
}

void sorted_add(struct sorted *sorted, uint64_t key, void *value) {
    struct block *block = block_for(sorted, key);
    if (block->count == BLOCK_ENTRIES) {
        struct block *upper = g_new(struct block, 1);
        block->count = upper->count = BLOCK_ENTRIES / 2;
        memcpy(upper->entries, block->entries + block->count, upper->count * sizeof(struct entry));
        g_array_insert_vals(sorted->blocks, sorted->last_block + 1,
                            &(struct entry){upper->entries[0].key, upper}, 1);
        block = block_for(sorted, key);
    }
    unsigned at = rank(block->entries, block->count, key);
    memmove(block->entries + at + 1, block->entries + at,
            (block->count++ - at) * sizeof(struct entry));
    block->entries[at] = (struct entry){key, value};
}

void sorted_remove(struct sorted *sorted, uint64_t key) {
    struct block *block = block_for(sorted, key);
    unsigned after = rank(block->entries, block->count, key);
    memmove(block->entries + after - 1, block->entries + after,
            (block->count-- - after) * sizeof(struct entry));
    // No block is empty, unless it is the only one.
    if (block->count || sorted->blocks->len == 1)
        return;
    g_free(block);
    g_array_remove_index(sorted->blocks, sorted->last_block);
    top(sorted)[0].key = 0;
    sorted->last_block = 0;
}
