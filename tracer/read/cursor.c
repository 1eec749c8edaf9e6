#include "tracer/read/cursor.h"

#include "tracer/read/process.h"

// Where a stream is, between two top-level calls.
struct position {
    size_t offset;
    uint64_t ticks, calls;
    uint32_t tid;
};

struct reader {
    const struct stream *stream;
    const struct api *api;
    unsigned next_chunk;
    GByteArray *records;
    struct position position;
    struct call *calls;
    uint32_t count, capacity;
    int64_t key;
};

struct cursor {
    enum call_order order;
    struct reader *readers;
    struct reader **heap; // by key
    size_t reader_count, heap_size;
    bool has_started;
};

// The state of parsing one top-level call.
struct parse {
    struct position position;
    uint32_t open[MAX_DEPTH];
    unsigned depth;
    struct call *last_left;
};

static const struct chunk_place *next_chunk(const struct reader *reader) {
    const GArray *chunks = reader->stream->chunks;
    return reader->next_chunk < chunks->len
               ? &g_array_index(chunks, struct chunk_place, reader->next_chunk)
               : NULL;
}

static bool next_chunk_follows(const struct reader *reader) {
    const struct chunk_place *place = next_chunk(reader);
    return place && reader->next_chunk &&
           place[-1].block.chunk.sequence + 1 == place->block.chunk.sequence;
}

// Keeps the unread records and adds at least as many, so that a huge call is not parsed often.
static void read_more(struct reader *reader) {
    GByteArray *records = reader->records;
    if (records->len)
        g_byte_array_remove_range(records, 0, (guint)reader->position.offset);
    reader->position.offset = 0;
    guint kept = records->len;
    if (!kept)
        reader->position.calls = next_chunk(reader)->block.chunk.calls_before;
    do {
        const struct chunk_place *place = next_chunk(reader);
        guint length = records->len;
        reader->next_chunk++;
        g_byte_array_set_size(records, length + place->block.chunk.used);
        if (!chunk_read(reader->stream->process, place, records->data + length)) {
            // Zeros are no record, so parsing stops here and starts afresh at the next chunk.
            memset(records->data + length, 0, place->block.chunk.used);
            return;
        }
    } while (records->len < 2 * kept && next_chunk_follows(reader));
}

static void close_calls(struct reader *reader, struct parse *parse, unsigned depth) {
    while (parse->depth > depth) {
        uint32_t at = parse->open[--parse->depth];
        reader->calls[at].size = reader->count - at;
    }
}

static bool parse_enter(struct reader *reader, struct parse *parse, const struct record *record) {
    const struct enter_record *enter = (const struct enter_record *)record;
    if (record->size < sizeof *enter || record->depth >= MAX_DEPTH ||
        enter->function >= api_count(reader->api, SECTION_FUNCTIONS))
        return false;
    const struct api_function *function = api_function(reader->api, enter->function);
    size_t size = sizeof *enter + function->args_size;
    if (record->size < size)
        return false;
    parse->position.ticks += enter->elapsed;
    parse->position.calls++;
    parse->last_left = NULL;
    if (record->depth > parse->depth)
        return true; // The call around it is lost.
    close_calls(reader, parse, record->depth);
    if (reader->count == reader->capacity) {
        reader->capacity = reader->capacity * 2 + 4;
        reader->calls = g_renew(struct call, reader->calls, reader->capacity);
    }
    struct call *call = &reader->calls[reader->count];
    *call = (struct call){
        .stream = reader->stream,
        .function = function,
        .number = parse->position.calls,
        .start_ticks = parse->position.ticks,
        .end_ticks = parse->position.ticks,
        .args = (const uint8_t *)(enter + 1),
        .tid = parse->position.tid,
        .parent = parse->depth ? reader->count - parse->open[parse->depth - 1] : 0,
        .index = enter->function,
        .depth = record->depth,
    };
    if (record->size >= size + sizeof call->stack)
        memcpy(&call->stack, (const uint8_t *)record + size, sizeof call->stack);
    parse->open[parse->depth++] = reader->count++;
    return true;
}

static bool parse_leave(struct reader *reader, struct parse *parse, const struct record *record) {
    const struct leave_record *leave = (const struct leave_record *)record;
    if (record->size < sizeof *leave)
        return false;
    parse->position.ticks += leave->elapsed;
    parse->last_left = NULL;
    if (record->depth >= parse->depth)
        return true;
    struct call *call = &reader->calls[parse->open[record->depth]];
    const struct api_type *result = api_type(reader->api, call->function->result);
    if (record->size < sizeof *leave + result->size)
        return false;
    close_calls(reader, parse, record->depth);
    call->end_ticks = parse->position.ticks;
    call->result = (const uint8_t *)(leave + 1);
    call->notes = call->notes_end = (const uint8_t *)record + record->size;
    if (result->kind == TYPE_STATUS && result->size == sizeof call->status)
        memcpy(&call->status, call->result, sizeof call->status);
    parse->last_left = call;
    return true;
}

static bool parse_record(struct reader *reader, struct parse *parse, const struct record *record) {
    switch (record->kind) {
    case RECORD_ENTER:
        return parse_enter(reader, parse, record);
    case RECORD_LEAVE:
        return parse_leave(reader, parse, record);
    case RECORD_EVENT:
        if (parse->last_left)
            parse->last_left->notes_end = (const uint8_t *)record + record->size;
        return true;
    case RECORD_THREAD:
        if (record->size < sizeof(struct thread_record))
            return false;
        parse->position.tid = ((const struct thread_record *)record)->tid;
        parse->position.ticks = ((const struct thread_record *)record)->ticks;
        return true;
    default:
        return false;
    }
}

// A top-level call's records run up to the entry of the next. Returns false if they may go on
// in a chunk that has not been read.
static bool parse_call(struct reader *reader) {
    struct parse parse;
    parse.position = reader->position;
    parse.depth = 0;
    parse.last_left = NULL;
    const uint8_t *end = reader->records->data + reader->records->len;
    const uint8_t *at = reader->records->data + parse.position.offset;
    const struct record *record;
    bool is_damaged = false;
    for (reader->count = 0; at < end; at += record->size) {
        record = record_at(at, end);
        if (record && record->kind == RECORD_ENTER && record->depth == 0 && reader->count)
            break;
        is_damaged = !record || !parse_record(reader, &parse, record);
        if (is_damaged)
            break;
    }
    if (at == end && reader->count && next_chunk_follows(reader))
        return false;
    if (is_damaged)
        trace_add_problem(reader->stream->process->trace, "some records of %s are damaged",
                          base_name(reader->stream->process->stem));
    close_calls(reader, &parse, 0);
    if (reader->count)
        reader->calls->notes_end = at;
    reader->position = parse.position;
    reader->position.offset = (size_t)((is_damaged ? end : at) - reader->records->data);
    return true;
}

static bool advance(struct reader *reader, enum call_order order) {
    reader->count = 0;
    while (!reader->count) {
        bool is_drained = reader->position.offset == reader->records->len;
        if (is_drained && !next_chunk(reader))
            return false;
        if (is_drained || !parse_call(reader)) {
            reader->count = 0;
            read_more(reader);
        }
    }
    const struct call *call = reader->calls;
    bool counts_from_end = order == ORDER_OF_EFFECT && call->function->capture_count;
    reader->key = counts_from_end ? call_end_ns(call) : call_time_ns(call);
    return true;
}

static void sift_down(struct cursor *cursor, size_t at) {
    struct reader **heap = cursor->heap;
    for (size_t child; (child = 2 * at + 1) < cursor->heap_size; at = child) {
        child += child + 1 < cursor->heap_size && heap[child + 1]->key < heap[child]->key;
        if (heap[at]->key <= heap[child]->key)
            break;
        struct reader *earlier = heap[child];
        heap[child] = heap[at];
        heap[at] = earlier;
    }
}

struct cursor *cursor_new(struct trace *trace, enum call_order order) {
    struct cursor *cursor = g_new0(struct cursor, 1);
    cursor->order = order;
    cursor->readers = g_new0(struct reader, trace->streams->len);
    cursor->heap = g_new(struct reader *, trace->streams->len);
    FOR_EACH (const struct stream, stream, trace->streams) {
        struct reader *reader = &cursor->readers[cursor->reader_count++];
        reader->stream = stream;
        reader->api = stream->process->description->api;
        reader->records = g_byte_array_new();
        if (advance(reader, order))
            cursor->heap[cursor->heap_size++] = reader;
    }
    for (size_t at = cursor->heap_size; at-- > 0;)
        sift_down(cursor, at);
    return cursor;
}

const struct call *cursor_next(struct cursor *cursor) {
    if (cursor->has_started && cursor->heap_size) {
        if (!advance(cursor->heap[0], cursor->order))
            cursor->heap[0] = cursor->heap[--cursor->heap_size];
        sift_down(cursor, 0);
    }
    cursor->has_started = true;
    return cursor->heap_size ? cursor->heap[0]->calls : NULL;
}

void cursor_free(struct cursor *cursor) {
    for (size_t i = 0; i < cursor->reader_count; i++) {
        g_byte_array_unref(cursor->readers[i].records);
        g_free(cursor->readers[i].calls);
    }
    g_free(cursor->readers);
    g_free(cursor->heap);
    g_free(cursor);
}
