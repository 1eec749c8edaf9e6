#include "shim/stacks/python_object.h"

#include "shim/base/catalog.h"
#include "shim/stacks/python_layout.h"
#include "tracer/format/hash.h"
#include "tracer/write/peek.h"

struct cache python_code_ids;
static const char *code_type;
static void (*free_code)(void *);

const char *python_field(const char *object, size_t offset) {
    const char *value;
    return peek(&value, (void *)((uintptr_t)object + offset), sizeof value) ? value : NULL;
}

bool python_is_a(const char *object, unsigned long flag) {
    return (uintptr_t)python_field(python_field(object, OBJECT_TYPE), TYPE_FLAGS_AT) & flag;
}

static size_t encode_utf8(uint32_t letter, char *to) {
    size_t length = letter < 0x80 ? 1 : letter < 0x800 ? 2 : letter < 0x10000 ? 3 : 4;
    for (size_t i = length - 1; i > 0; i--, letter >>= 6)
        to[i] = (char)(0x80 | (letter & 0x3f));
    to[0] = (char)(length == 1 ? letter : 0xf00U >> length | letter);
    return length;
}

// The items of a str or of bytes, one after another.
struct items {
    uintptr_t at, end;
    size_t width;
    struct peek_window window;
};

static void open_text(struct items *items, const char *object) {
    enum { WIDTH_SHIFT = 2, WIDTH_BITS = 7, IS_COMPACT = 0x20, IS_ASCII = 0x40 };
    uintptr_t state =
        python_is_a(object, TYPE_IS_TEXT) ? (uintptr_t)python_field(object, TEXT_STATE) : 0;
    state >>= python_layout->state_shift;
    items->width = state & IS_COMPACT ? state >> WIDTH_SHIFT & WIDTH_BITS : 0;
    items->at = (uintptr_t)object +
                (state & IS_ASCII ? python_layout->ascii_data : python_layout->compact_data);
    items->end = items->at + (uintptr_t)python_field(object, OBJECT_SIZE) * items->width;
}

static void open_bytes(struct items *items, const char *object) {
    items->width = python_is_a(object, TYPE_IS_BYTES);
    items->at = (uintptr_t)object + BYTES_DATA;
    items->end = items->at + (uintptr_t)python_field(object, OBJECT_SIZE) * items->width;
}

// Zero at the end, and where the rest cannot be read.
static uint32_t next_item(struct items *items) {
    uint64_t item = 0;
    if (items->at < items->end && peek_through(&items->window, items->at, &item, items->width))
        items->at += items->width;
    else
        items->end = items->at;
    return (uint32_t)item;
}

void python_copy_text(const char *object, char *text, size_t size) {
    struct items letters = {0};
    size_t used = 0;
    for (open_text(&letters, object); letters.at < letters.end && used + 4 < size;)
        used += encode_utf8(next_item(&letters), text + used);
    text[used] = '\0';
}

static void forget_and_free_code(void *code) {
    cache_remove(&python_code_ids, (uintptr_t)code);
    free_code(code);
}

void python_watch_code(char *type) {
    cache_remove_range(&python_code_ids, 0, UINT64_MAX);
    code_type = type;
    if (!type)
        return;
    void (**slot)(void *) = (void (**)(void *))(type + TYPE_DEALLOC);
    free_code = *slot;
    __atomic_store_n(slot, forget_and_free_code, __ATOMIC_RELEASE);
}

static uint64_t hash_items(uint64_t hash, struct items *items) {
    while (items->at < items->end)
        hash = hash_mix(hash, next_item(items));
    return hash_mix(hash, UINT64_MAX);
}

static int32_t first_line(const char *code) {
    return (int32_t)(uintptr_t)python_field(code, python_layout->code_first_line);
}

uint64_t python_hash_code(const char *code) {
    if (python_field(code, OBJECT_TYPE) != code_type)
        return 0;
    struct items items = {0};
    uint64_t id = hash_mix(1, (uint32_t)first_line(code));
    open_text(&items, python_field(code, python_layout->code_file));
    id = hash_items(id, &items);
    open_text(&items, python_field(code, python_layout->code_name));
    id = hash_items(id, &items);
    open_bytes(&items, python_field(code, python_layout->code_lines));
    return hash_items(id, &items) | 1;
}

uint64_t python_identify_code(const char *code) {
    uint64_t id = python_hash_code(code);
    if (id)
        cache_put(&python_code_ids, (uintptr_t)code, id);
    return id;
}

// Pairs of steps in offset and line. In 3.9 the line's applies after the offset's; in 3.10, during.
static int64_t line_from_pairs(struct items *table, int64_t line, intptr_t offset) {
    enum { NO_LINE = -128 };
    bool is_lnotab = python_layout->line_format == LINES_LNOTAB;
    for (intptr_t end = 0; table->at < table->end;) {
        end += next_item(table);
        int64_t step = api_read_integer(&(uint32_t){next_item(table)}, 1, true);
        bool has_line = is_lnotab || step != NO_LINE;
        if (end > offset)
            return is_lnotab ? line : has_line ? line + step : 0;
        line += has_line ? step : 0;
    }
    return is_lnotab ? line : 0;
}

// Each entry begins with the only byte that has its top bit set: a form and a count of code units.
static int64_t line_from_locations(struct items *table, int64_t line, intptr_t offset) {
    enum { FIRST_ONE_LINE = 10, NO_COLUMNS = 13, LONG_FORM = 14, NO_LOCATION = 15, GOES_ON = 64 };
    for (intptr_t end = 0; table->at < table->end;) {
        uint32_t head = next_item(table);
        uint32_t form = head >> 3 & 15;
        if (!(head & 0x80))
            continue;
        if (form == NO_COLUMNS || form == LONG_FORM) {
            uint64_t value = 0;
            for (uint32_t shift = 0, part = GOES_ON; part & GOES_ON && shift < 32; shift += 6)
                value |= (uint64_t)((part = next_item(table)) % GOES_ON) << shift;
            line += value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
        } else if (form >= FIRST_ONE_LINE && form < NO_COLUMNS) {
            line += form - FIRST_ONE_LINE;
        }
        end += 2 * (intptr_t)((head & 7) + 1);
        if (end > offset)
            return form == NO_LOCATION ? 0 : line;
    }
    return 0;
}

// PyCode_Addr2Line reads tables that a tracing thread may be building.
__attribute__((noinline)) static unsigned line_of(const struct python_frame *frame) {
    struct items table = {0};
    int64_t line = first_line(frame->code);
    open_bytes(&table, python_field(frame->code, python_layout->code_lines));
    if (frame->offset >= 0)
        line = python_layout->line_format == LINES_LOCATIONS
                   ? line_from_locations(&table, line, frame->offset)
                   : line_from_pairs(&table, line, frame->offset);
    return line > 0 ? (unsigned)line : 0;
}

// Code that may be freed meanwhile counts as described only once it has been read whole.
__attribute__((noinline)) static bool record_code(const struct python_frame *frame, bool may_go) {
    char file[1024];
    char name[256];
    python_copy_text(python_field(frame->code, python_layout->code_file), file, sizeof file);
    python_copy_text(python_field(frame->code, python_layout->code_name), name, sizeof name);
    if (may_go && python_hash_code(frame->code) != frame->code_id)
        return false;
    if (!may_go || catalog_is_new(frame->code_id))
        CATALOG(event_code, .id = frame->code_id, .file = file, .function = name);
    return true;
}

bool python_describe_passing_code(const struct python_frame *frame) {
    return record_code(frame, true);
}

unsigned python_describe_frame(const struct python_frame *frame) {
    if (catalog_is_new(frame->code_id))
        record_code(frame, false);
    return line_of(frame);
}
