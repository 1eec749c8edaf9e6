#include "tracer/read/batch.h"

#include "tracer/read/process.h"

// No real call has this much inside it; a damaged track must not make one of all its records.
enum { MAX_CALL_BYTES = 64 << 20 };

// The state of parsing one batch.
struct parse {
    const struct track *track;
    const struct function_layout *layouts;
    uint32_t function_count;
    struct position position;
    struct call *next, *last_left;
    unsigned depth;
    struct call *open[MAX_DEPTH];
};

static inline void close_calls(struct parse *parse, unsigned depth) {
    while (parse->depth > depth) {
        struct call *call = parse->open[--parse->depth];
        call->size = (uint32_t)(parse->next - call);
    }
}

static inline bool parse_enter(struct parse *parse, const struct record *record) {
    const struct enter_record *enter = (const struct enter_record *)record;
    unsigned depth = record->depth;
    if (record->size < sizeof *enter || depth >= MAX_DEPTH ||
        enter->function >= parse->function_count)
        return false;
    const struct function_layout *layout = &parse->layouts[enter->function];
    size_t size = sizeof *enter + layout->args_size;
    if (record->size < size)
        return false;
    parse->position.ticks += enter->elapsed;
    parse->position.calls++;
    parse->last_left = NULL;
    if (depth > parse->depth)
        return true; // The call around it is lost.
    close_calls(parse, depth);
    struct call *call = parse->next++;
    call->track = parse->track;
    call->function = layout->function;
    call->contract = layout->contract;
    call->factor_bytes = 0;
    call->number = parse->position.calls;
    call->start_ns = call->end_ns = process_time_ns(parse->track->process, parse->position.ticks);
    call->stack = 0;
    if (record->size >= size + sizeof call->stack)
        memcpy(&call->stack, (const uint8_t *)record + size, sizeof call->stack);
    call->args = (const uint8_t *)(enter + 1);
    call->result = call->notes = call->notes_end = NULL;
    call->tid = parse->position.tid;
    call->parent = depth ? (uint32_t)(call - parse->open[depth - 1]) : 0;
    call->status = 0;
    call->index = enter->function;
    call->depth = (uint8_t)depth;
    call->follows_gap = call->precedes_gap = false;
    parse->open[parse->depth++] = call;
    return true;
}

static inline bool parse_leave(struct parse *parse, const struct record *record) {
    const struct leave_record *leave = (const struct leave_record *)record;
    if (record->size < sizeof *leave)
        return false;
    parse->position.ticks += leave->elapsed;
    parse->last_left = NULL;
    if (record->depth >= parse->depth)
        return true;
    struct call *call = parse->open[record->depth];
    const struct function_layout *layout = &parse->layouts[call->index];
    if (record->size < sizeof *leave + layout->result_size)
        return false;
    close_calls(parse, record->depth);
    call->end_ns = process_time_ns(parse->track->process, parse->position.ticks);
    call->result = (const uint8_t *)(leave + 1);
    call->notes = call->notes_end = (const uint8_t *)record + record->size;
    if (layout->has_status)
        memcpy(&call->status, call->result, sizeof call->status);
    else if (G_UNLIKELY(layout->has_count))
        call->status = status_of_count(api_read_integer(call->result, sizeof(int64_t), true));
    parse->last_left = call;
    return true;
}

static inline bool parse_record(struct parse *parse, const struct record *record) {
    const struct resume_record *resume = (const struct resume_record *)record;
    if (record->kind == RECORD_ENTER)
        return parse_enter(parse, record);
    if (record->kind == RECORD_LEAVE)
        return parse_leave(parse, record);
    if (record->kind == RECORD_EVENT && parse->last_left)
        parse->last_left->notes_end = (const uint8_t *)record + record->size;
    if (record->kind != RECORD_THREAD || record->size < sizeof resume->thread)
        return record->kind == RECORD_EVENT;
    parse->position.tid = resume->thread.tid;
    parse->position.ticks = resume->thread.ticks;
    if (record->size >= sizeof *resume)
        parse->position.calls = resume->calls_before;
    return true;
}

enum ending {
    ENDS_TRACK,
    GOES_ON,    // in a chunk that has not been read
    BREAKS_OFF, // what came next is lost
};

// A top-level call's records run up to the entry of the next. None that begins at or after
// `limit` is wanted.
static void parse_calls(struct batch *batch, struct parser *parser, size_t limit,
                        enum ending ending) {
    const struct description *description = parser->track->process->description;
    struct parse parse = {.track = parser->track,
                          .layouts = description->layouts,
                          .function_count = api_count(description->api, SECTION_FUNCTIONS),
                          .position = parser->position,
                          .next = batch->calls};
    const uint8_t *at = batch->records;
    const uint8_t *end = at + batch->size;
    struct call *root = NULL;
    struct position before_root = {0};
    for (const struct record *record; at < end; at += record->size) {
        record = record_at(at, end);
        if (record && record->kind == RECORD_ENTER && record->depth == 0) {
            close_calls(&parse, 0);
            if (root)
                root->notes_end = at;
            if (root && root->number <= parser->cut)
                parse.next = root;
            root = NULL;
            if ((size_t)(at - batch->records) >= limit)
                break;
            root = parse.next;
            before_root = parse.position;
        }
        if (!record || !parse_record(&parse, record)) {
            process_add_damage(parser->track->process);
            ending = BREAKS_OFF;
            break;
        }
    }
    close_calls(&parse, 0);
    parser->position = parse.position;
    if (root && root < parse.next) {
        root->notes_end = at;
        if (ending == GOES_ON) {
            parser->tail = call_records(root);
            parser->tail_size = (size_t)(end - parser->tail);
            parser->position = before_root;
        }
        // A call whose end is lost must not pass for one that never returned.
        if (ending == GOES_ON || (ending == BREAKS_OFF && !root->result) ||
            root->number <= parser->cut)
            parse.next = root;
    }
    batch->count = (uint32_t)(parse.next - batch->calls);
    if (batch->count) {
        batch->calls->follows_gap = parser->follows_gap;
        parser->follows_gap = false;
        ((struct call *)call_root(parse.next - 1))->precedes_gap = ending == BREAKS_OFF;
    }
    parser->follows_gap |= ending == BREAKS_OFF;
}

static const struct chunk_location *next_chunk(const struct parser *parser) {
    return parser->next_chunk < parser->track->chunks->len
               ? track_chunk(parser->track, parser->next_chunk)
               : NULL;
}

static void reserve(struct batch *batch, size_t size) {
    if (size <= batch->capacity)
        return;
    batch->capacity = size + size / 4;
    batch->records = g_realloc(batch->records, batch->capacity);
}

static void begin_with_tail(struct batch *batch, struct parser *parser) {
    // If the tail lies in this batch, there is room already.
    reserve(batch, parser->tail_size);
    if (parser->tail_size)
        memmove(batch->records, parser->tail, parser->tail_size);
    batch->size = parser->tail_size;
    parser->tail_size = 0;
}

// Adds at least as much as was left over, so that a huge call is not parsed often.
static enum ending read_chunks(struct batch *batch, struct parser *parser, unsigned chunks,
                               size_t *limit) {
    size_t left_over = batch->size;
    for (unsigned done = 1;; done++) {
        const struct chunk_location *location = next_chunk(parser);
        parser->next_chunk++;
        *limit = location->is_skipped ? MIN(*limit, batch->size) : SIZE_MAX;
        reserve(batch, batch->size + location->block.chunk.used + 1);
        if (left_over > MAX_CALL_BYTES)
            process_add_damage(parser->track->process);
        if (left_over > MAX_CALL_BYTES ||
            !chunk_read(parser->track->process, location, batch->records + batch->size))
            return BREAKS_OFF;
        batch->size += location->block.chunk.used;
        if (!next_chunk(parser))
            return process_breaks_off(parser->track->process) ? BREAKS_OFF : ENDS_TRACK;
        if (location[1].follows_gap)
            return BREAKS_OFF;
        if (location[1].block.kind != location->block.kind)
            return ENDS_TRACK;
        if ((done >= chunks || location->is_skipped) && batch->size >= 2 * left_over)
            return GOES_ON;
    }
}

// Each record of entry is at least as long as its header. The pages of the rest are not touched.
static void reserve_calls(struct batch *batch) {
    size_t most = batch->size / sizeof(struct enter_record) + 1;
    if (most <= batch->call_capacity)
        return;
    g_free(batch->calls);
    batch->call_capacity = (uint32_t)(most + most / 4);
    batch->calls = g_new(struct call, batch->call_capacity);
}

void batch_fill(struct batch *batch, struct parser *parser, unsigned chunks) {
    for (batch->count = 0; !batch->count;) {
        begin_with_tail(batch, parser);
        const struct chunk_location *first;
        while ((first = next_chunk(parser)) && first->is_skipped && !batch->size)
            parser->next_chunk++;
        if (!first)
            return;
        if (!batch->size)
            parser->position.calls = first->block.chunk.calls_before;
        parser->follows_gap |= first->follows_gap;
        parser->cut = first->block.kind == BLOCK_KEPT ? 0 : parser->track->cut;
        size_t limit = SIZE_MAX;
        enum ending ending = read_chunks(batch, parser, chunks, &limit);
        reserve_calls(batch);
        parse_calls(batch, parser, limit, ending);
    }
}

void batch_clear(struct batch *batch) {
    g_free(batch->records);
    g_free(batch->calls);
    *batch = (struct batch){0};
}
