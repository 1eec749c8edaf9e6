#include "analyzers/model/holders.h"

#include "analyzers/model/keys.h"

struct holder *holder_for(struct holders *holders, const struct call *call, enum memory_kind kind,
                          int device) {
    const struct call *root = call_root(call);
    uint64_t key = call_stack(root) + ((uint64_t)root->index << 16) + (uint64_t)device * 16 + kind;
    struct holder *holder = index_find(&holders->by_site, key);
    if (!holder) {
        holder = g_new0(struct holder, 1);
        *holder = (struct holder){.site = call_mark(root), .kind = kind, .device = device};
        index_set(&holders->by_site, key, holder);
    }
    return holder;
}

// Before the holder changes.
static void note_peaks(const struct holders *holders, struct holder *holder) {
    for (int i = 0; i < PEAK_COUNT; i++)
        if (holder->at_peak[i].peak != holders->peaks[i].count) {
            holder->at_peak[i].peak = holders->peaks[i].count;
            holder->at_peak[i].bytes = holder->bytes;
            holder->at_peak[i].count = holder->count;
        }
}

// Returns the peak that it counts towards, or NULL.
static struct peak *change(struct holders *holders, struct holder *holder, uint64_t bytes,
                           int64_t sign) {
    bool is_block = holder->kind == MEMORY_BLOCK;
    bytes *= (uint64_t)sign;
    note_peaks(holders, holder);
    holder->bytes += bytes;
    holder->count += (uint64_t)sign;
    if (!is_block && !is_on_device(holder->kind))
        return NULL;
    struct peak *peak = &holders->peaks[is_block ? PEAK_OF_BLOCKS : PEAK_OF_DEVICE];
    (is_block ? holders->block_bytes : holders->device_bytes)[holder->device] += bytes;
    peak->now += bytes;
    return peak;
}

void holder_add(struct holders *holders, struct holder *holder, uint64_t bytes,
                const struct call *call) {
    struct peak *peak = change(holders, holder, bytes, 1);
    holder->made++;
    if (peak && peak->now > peak->bytes)
        *peak = (struct peak){peak->now, peak->now, peak->count + 1, key_of_call(call_root(call))};
}

void holder_remove(struct holders *holders, struct holder *holder, uint64_t bytes) {
    change(holders, holder, bytes, -1);
    holder->freed++;
}

void holders_forget(struct holders *holders) {
    FOR_EACH_VALUE (struct holder, holder, holders->by_site.all) {
        note_peaks(holders, holder);
        struct holder empty = {holder->site,
                               holder->kind,
                               holder->device,
                               .pool = holder->pool,
                               .serves_graphs = holder->serves_graphs,
                               .activity = holder->activity};
        memcpy(empty.at_peak, holder->at_peak, sizeof empty.at_peak);
        *holder = empty;
    }
    memset(holders->device_bytes, 0, sizeof holders->device_bytes);
    memset(holders->block_bytes, 0, sizeof holders->block_bytes);
    for (int i = 0; i < PEAK_COUNT; i++)
        holders->peaks[i].now = 0;
}

static int compare_holders(const void *first, const void *second) {
    const struct holder *a = first;
    const struct holder *b = second;
    return a->bytes != b->bytes ? COMPARE(b->bytes, a->bytes)
                                : COMPARE(a->site.time_ns, b->site.time_ns);
}

// PEAK_COUNT stands for now.
GArray *holders_at_peak(const struct holders *holders, enum peak_kind peak) {
    GArray *list = g_array_new(FALSE, FALSE, sizeof(struct holder));
    FOR_EACH_VALUE (const struct holder, holder, holders->by_site.all) {
        struct holder copy = *holder;
        if (peak < PEAK_COUNT && holder->at_peak[peak].peak == holders->peaks[peak].count) {
            copy.bytes = holder->at_peak[peak].bytes;
            copy.count = holder->at_peak[peak].count;
        }
        if (copy.count && copy.kind != MEMORY_MAPPED)
            g_array_append_val(list, copy);
    }
    g_array_sort(list, compare_holders);
    return list;
}

GArray *holders_now(const struct holders *holders) {
    return holders_at_peak(holders, PEAK_COUNT);
}

// One call can begin a holder of each kind on each device.
uint64_t key_of_holder(const void *data) {
    const struct holder *holder = data;
    return key_of_mark(&holder->site) * 1021 + (uint64_t)holder->device * 8 + holder->kind;
}
