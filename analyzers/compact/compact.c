// The calls before the cut are read twice: to see which of them the state rests on, and then to
// write those, with whatever ends the things that they begin.

#include "analyzers/compact/compact.h"

#include "analyzers/compact/retention.h"
#include "analyzers/model/model.h"
#include "tracer/pack/kept.h"
#include "tracer/read/cursor.h"

#include <errno.h>

// A call that has not returned may still, so the cut passes it only if another follows.
static const struct call *next_before(struct cursor *cursor, int64_t until_ns) {
    const struct call *call;
    while ((call = cursor_next(cursor)) && !call->result)
        ;
    bool is_kept = call && call->number <= call->track->cut;
    return call && (is_kept || call_effect_ns(call) < until_ns) ? call : NULL;
}

static json_t *choose(const struct process *process, int64_t until_ns, GHashTable *keys,
                      uint64_t *cuts) {
    struct retention *retention = retention_new(process);
    struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_EFFECT);
    for (const struct call *call; (call = next_before(cursor, until_ns));) {
        retention_follow(retention, call);
        cuts[call->track->index] = call->number + call->size - 1;
    }
    json_t *saved_state = retention_finish(retention, keys);
    cursor_free(cursor);
    retention_free(retention);
    return saved_state;
}

static bool is_chosen(GHashTable *keys, const struct call *root) {
    FOR_EACH_CALL (call, root)
        if (g_hash_table_contains(keys, KEY(key_of_call(call))))
            return true;
    return false;
}

static void keep(struct kept_file *file, struct state *state, const struct call *call) {
    state_follow_unchecked(state, call);
    kept_add_call(file, call);
}

static void write_calls(struct kept_file *file, const struct process *process, int64_t until_ns,
                        GHashTable *keys) {
    struct state *state = state_new(process, HISTORY_NONE);
    struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_EFFECT);
    // The call that chose each track's device, until another of its calls is kept.
    const struct call **selections = g_new0(const struct call *, process->tracks->len);
    for (const struct call *call; (call = next_before(cursor, until_ns));) {
        const struct call **selection = &selections[call->track->index];
        bool selects = call_succeeded(call) && call_has_clause(call, CLAUSE_SELECTS);
        bool is_kept = is_chosen(keys, call) || state_is_undone_by(state, call);
        if (is_kept && *selection && !selects)
            keep(file, state, *selection);
        if (is_kept || selects)
            call_release(g_steal_pointer(selection));
        if (is_kept)
            keep(file, state, call);
        else if (selects)
            *selection = call_keep(call);
    }
    for (unsigned i = 0; i < process->tracks->len; i++)
        call_release(selections[i]);
    g_free(selections);
    cursor_free(cursor);
    state_free(state);
}

int compact_process(const struct process *process, int64_t until_ns, const GPtrArray *packs,
                    uint64_t most_bytes) {
    g_autoptr(GHashTable) keys = keys_new();
    uint64_t *cuts = g_new0(uint64_t, process->tracks->len);
    json_auto_t *saved_state = choose(process, until_ns, keys, cuts);
    struct kept_file *file = kept_begin(process, most_bytes);
    write_calls(file, process, until_ns, keys);
    int error = kept_commit(file, until_ns, cuts, saved_state, packs);
    // What is left then is the catalog, which the recorder bounds.
    if (error == EFBIG)
        error = kept_commit(kept_begin(process, UINT64_MAX), until_ns, cuts, NULL, packs);
    g_free(cuts);
    return error;
}

int compact_packs(const char *stem, const GPtrArray *packs, uint64_t last_ticks,
                  uint64_t most_bytes) {
    struct trace *trace = trace_open_process(stem);
    const struct process *process = trace->processes->len ? trace->processes->pdata[0] : NULL;
    int error =
        process ? compact_process(process, process_time_ns(process, last_ticks), packs, most_bytes)
                : ENOENT;
    trace_close(trace);
    return error;
}
