#include "tracer/read/selection.h"

// What can be read in well under a tenth of a second.
enum { AFFORDABLE_CHUNKS = 512 };

static const struct chunk_header *header_of(const struct track *track, unsigned index) {
    return &track_chunk(track, index)->block.chunk;
}

static void skip_chunks(struct track *track, unsigned from, unsigned to, bool is_skipped) {
    for (unsigned i = from; i < to; i++)
        track_chunk(track, i)->is_skipped = is_skipped;
}

// Returns false if the trace is short, and so nothing is skipped.
static bool skip_all(struct trace *trace) {
    size_t count = 0;
    FOR_EACH (const struct track, track, trace->tracks)
        count += track->chunks->len;
    FOR_EACH (struct track, track, trace->tracks)
        skip_chunks(track, 0, track->chunks->len, count > AFFORDABLE_CHUNKS);
    return count > AFFORDABLE_CHUNKS;
}

static bool may_have_failure(const struct track *track, unsigned index) {
    return header_of(track, index)->failures || index + 1 == track->chunks->len;
}

void select_failures(struct trace *trace) {
    unsigned count = 0;
    if (!skip_all(trace))
        return;
    FOR_EACH (const struct track, track, trace->tracks)
        for (unsigned i = 0; i < track->chunks->len; i++)
            count += may_have_failure(track, i);
    unsigned before = AFFORDABLE_CHUNKS / MAX(count, 1);
    FOR_EACH (struct track, track, trace->tracks) {
        for (unsigned i = 0; i < track->chunks->len; i++) {
            unsigned root = may_have_failure(track, i) ? track_root_chunk(track, i) : UINT_MAX;
            if (root <= i)
                skip_chunks(track, root - MIN(root, before), i + 1, false);
        }
    }
}

void select_from_call(struct trace *trace, unsigned track, uint64_t number) {
    if (!skip_all(trace) || track > trace->tracks->len)
        return;
    struct track *wanted = trace->tracks->pdata[track - 1];
    unsigned root = track_chunk_of(wanted, number);
    skip_chunks(wanted, root - MIN(root, AFFORDABLE_CHUNKS), wanted->chunks->len, false);
}

void select_after(struct track *track, uint64_t number) {
    skip_chunks(track, 0, track_chunk_of(track, number + 1), true);
}

void select_from_time(const struct process *process, int64_t time_ns) {
    FOR_EACH (struct track, track, process->call_tracks) {
        unsigned at = track->chunks->len - 1;
        while (at && process_time_ns(process, header_of(track, at)->opened.ticks) > time_ns)
            at--;
        unsigned root = track_root_chunk(track, at);
        skip_chunks(track, 0, root - MIN(root, AFFORDABLE_CHUNKS / process->call_tracks->len + 1),
                    true);
    }
}

void select_all(const struct process *process) {
    FOR_EACH (struct track, track, process->call_tracks)
        skip_chunks(track, 0, track->chunks->len, false);
}
