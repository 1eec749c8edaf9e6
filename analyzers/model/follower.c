#include "analyzers/model/follower.h"

#include "tracer/read/cursor.h"

#include <math.h>

// A report of the GPU's progress names calls that are still queued, so those are left for later.
enum { CHUNKS_LEFT = 32 };

#define LEFT_NS INT64_C(200000000)         // threads' tracks are not copied at one moment
#define NOTES_TAKE_NS INT64_C(10000000000) // a failure's are written after it, and may ask NVML

// What the calls of a process were followed with, and where that stopped.
struct bookmark {
    const struct description *description;
    int64_t start_ns;
    guint device_count;
    uint64_t until_ticks;
    int64_t until_ns;
    GArray *cuts; // uint64_t, by track
};

static void free_bookmark(void *bookmark) {
    g_array_unref(((struct bookmark *)bookmark)->cuts);
    g_free(bookmark);
}

struct follower *follower_new(const char *path) {
    struct follower *follower = g_new0(struct follower, 1);
    follower->trace = trace_new(path);
    follower->states = states_new();
    follower->bookmarks = g_hash_table_new_full(NULL, NULL, NULL, free_bookmark);
    return follower;
}

static bool is_whole(const struct process *process) {
    return process->description && !process->has_partial_catalog && !process->lost_calls;
}

static bool still_holds(const struct bookmark *bookmark, struct state *state) {
    const struct process *process = state->process;
    if (!is_whole(process) || process->description != bookmark->description ||
        process->start_ns != bookmark->start_ns || process->devices->len != bookmark->device_count)
        return false;
    // --max-size may have overtaken it.
    FOR_EACH (const struct track, track, process->call_tracks) {
        uint64_t cut = track->index < bookmark->cuts->len
                           ? g_array_index(bookmark->cuts, uint64_t, track->index)
                           : 0;
        if (track->cut != cut && !state_has_followed(state, track->index, track->cut))
            return false;
    }
    return state_resume(state);
}

// The clock's rate is measured anew at each waking, which must not take time back.
static void align_clock(struct process *process, const struct bookmark *bookmark) {
    int64_t early_ns = bookmark->until_ns - process_time_ns(process, bookmark->until_ticks);
    if (early_ns > 0 && process->ns_per_tick > 0)
        process->first_clock.ticks -= (uint64_t)ceil((double)early_ns / process->ns_per_tick);
}

char *follower_wake(struct follower *follower, GHashTable *stems) {
    char *error = trace_wake(follower->trace, stems);
    FOR_EACH_VALUE (struct state, state, follower->states) {
        struct process *process = (struct process *)state->process;
        const struct bookmark *bookmark = g_hash_table_lookup(follower->bookmarks, process);
        if (still_holds(bookmark, state))
            align_clock(process, bookmark);
        else
            g_hash_table_iter_remove(&state_at);
    }
    return error;
}

static void set_bookmark(struct follower *follower, const struct process *process,
                         int64_t until_ns) {
    struct bookmark bookmark = {process->description, process->start_ns, process->devices->len,
                                .cuts = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    bookmark.until_ticks =
        process->first_clock.ticks +
        (uint64_t)((double)(until_ns - process->start_ns) / process->ns_per_tick);
    bookmark.until_ns = process_time_ns(process, bookmark.until_ticks);
    FOR_EACH (const struct track, track, process->tracks)
        g_array_append_val(bookmark.cuts, track->cut);
    g_hash_table_insert(follower->bookmarks, (void *)process,
                        g_memdup2(&bookmark, sizeof bookmark));
}

// What looks like a gap may be a file that the packer was just then replacing.
static bool is_settled(const struct call *call) {
    const struct process *process = call_process(call);
    if (call->follows_gap || call->precedes_gap)
        return false;
    return !process->is_running ||
           (call->result && (!call->status || !call_failed(call) ||
                             process->end_ns - call->end_ns > NOTES_TAKE_NS));
}

void follower_follow(struct follower *follower, struct process *process, int64_t until_ns) {
    if (!is_whole(process) || !(process->ns_per_tick > 0))
        return;
    trace_pin(process);
    struct state *state = g_hash_table_lookup(follower->states, process);
    if (!state)
        g_hash_table_insert(follower->states, process, state = state_new(process, HISTORY_NONE));
    g_array_set_size(state->followed, process->tracks->len);
    int64_t last_ns = process->start_ns;
    struct cursor *cursor = state_cursor(state);
    for (const struct call *call; (call = cursor_next(cursor));) {
        last_ns = call_effect_ns(call);
        if (state_has_followed(state, call->track->index, call->number))
            continue;
        if (last_ns >= until_ns || !is_settled(call) || g_atomic_int_get(&follower->is_interrupted))
            break;
        state_follow(state, call);
        g_array_index(state->followed, uint64_t, call->track->index) =
            call->number + call->size - 1;
    }
    cursor_free(cursor);
    set_bookmark(follower, process, last_ns);
}

void follower_advance(struct follower *follower, GHashTable *stems) {
    int64_t woken_unix_ns = g_get_real_time() * 1000;
    g_free(follower_wake(follower, stems));
    FOR_EACH (struct process, process, follower->trace->processes) {
        int64_t until_ns = INT64_MIN;
        FOR_EACH (const struct track, track, process->call_tracks) {
            if (track->chunks->len <= CHUNKS_LEFT)
                continue;
            const struct chunk_location *left =
                track_chunk(track, track->chunks->len - CHUNKS_LEFT);
            until_ns = MAX(until_ns, process_time_ns(process, left->block.chunk.opened.ticks));
        }
        int64_t known_ns = MIN(process->end_ns, woken_unix_ns - follower->trace->unix_ns);
        if (until_ns != INT64_MIN)
            follower_follow(follower, process, MIN(until_ns, known_ns - LEFT_NS));
    }
    follower->must_reread = false;
    FOR_EACH_VALUE (const struct state, state, follower->states)
        follower->must_reread |= state->progress.has_missed_entries;
    trace_rest(follower->trace);
}

struct model *follower_finish(struct follower *follower) {
    FOR_EACH_VALUE (const struct state, state, follower->states)
        if (state->progress.has_missed_entries)
            g_hash_table_iter_remove(&state_at);
    struct model *model = model_complete(follower->trace, follower->states);
    g_hash_table_unref(follower->bookmarks);
    g_free(follower);
    return model;
}
