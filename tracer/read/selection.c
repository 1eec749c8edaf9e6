#include "tracer/read/selection.h"

// What can be read in well under a tenth of a second.
enum { AFFORDABLE_CHUNKS = 512 };

static const struct chunk_header *header_of(const struct stream *stream, unsigned index) {
    return &stream_chunk(stream, index)->block.chunk;
}

static void skip_chunks(struct stream *stream, unsigned from, unsigned to, bool is_skipped) {
    for (unsigned i = from; i < to; i++)
        stream_chunk(stream, i)->is_skipped = is_skipped;
}

// Returns false if the trace is short, and so nothing is skipped.
static bool skip_all(struct trace *trace) {
    size_t count = 0;
    FOR_EACH (const struct stream, stream, trace->streams)
        count += stream->chunks->len;
    FOR_EACH (struct stream, stream, trace->streams)
        skip_chunks(stream, 0, stream->chunks->len, count > AFFORDABLE_CHUNKS);
    return count > AFFORDABLE_CHUNKS;
}

static bool may_have_failure(const struct stream *stream, unsigned index) {
    return header_of(stream, index)->failures || index + 1 == stream->chunks->len;
}

void select_failures(struct trace *trace) {
    unsigned count = 0;
    if (!skip_all(trace))
        return;
    FOR_EACH (const struct stream, stream, trace->streams)
        for (unsigned i = 0; i < stream->chunks->len; i++)
            count += may_have_failure(stream, i);
    unsigned before = AFFORDABLE_CHUNKS / MAX(count, 1);
    FOR_EACH (struct stream, stream, trace->streams) {
        for (unsigned i = 0; i < stream->chunks->len; i++) {
            unsigned root = may_have_failure(stream, i) ? stream_root_chunk(stream, i) : UINT_MAX;
            if (root <= i)
                skip_chunks(stream, root - MIN(root, before), i + 1, false);
        }
    }
}

void select_from_call(struct trace *trace, unsigned stream, uint64_t number) {
    if (!skip_all(trace) || stream > trace->streams->len)
        return;
    struct stream *wanted = trace->streams->pdata[stream - 1];
    unsigned root = stream_chunk_of(wanted, number);
    skip_chunks(wanted, root - MIN(root, AFFORDABLE_CHUNKS), wanted->chunks->len, false);
}

void select_after(struct stream *stream, uint64_t number) {
    skip_chunks(stream, 0, stream_chunk_of(stream, number + 1), true);
}

void select_from_time(const struct process *process, int64_t time_ns) {
    FOR_EACH (struct stream, stream, process->call_streams) {
        unsigned at = stream->chunks->len - 1;
        while (at && process_time_ns(process, header_of(stream, at)->opened.ticks) > time_ns)
            at--;
        unsigned root = stream_root_chunk(stream, at);
        skip_chunks(stream, 0, root - MIN(root, AFFORDABLE_CHUNKS / process->call_streams->len + 1),
                    true);
    }
}

void select_all(const struct process *process) {
    FOR_EACH (struct stream, stream, process->call_streams)
        skip_chunks(stream, 0, stream->chunks->len, false);
}
