// What the code that is generated from schema.txt builds on. Include schema.h to get both.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define EVENT_UNALIGNED __attribute__((packed, may_alias))
typedef uint64_t event_word __attribute__((aligned(1), may_alias));

// A writer gives `items`, and a reader gets them `packed`, each after the NUL of the one before.
struct event_texts {
    const char *const *items;
    size_t count;
    const char *packed;
};

// An event of the catalog, or a note on a call, as it was read.
struct event {
    unsigned kind;   // enum event_kind
    int64_t time_ns; // for the catalog's
    const event_word *numbers;
    size_t number_count;
    struct event_texts texts;
};

// One that is to be written.
struct event_parts {
    unsigned kind;
    struct {
        const void *numbers;
        size_t count;
    } spans[3];
    const char *const *texts;
    size_t text_count;
};

#define EVENT(record, ...) parts_of_##record(&(struct record){__VA_ARGS__})

// Past the end it gives "".
static inline const char *texts_at(struct event_texts texts, size_t index) {
    if (index >= texts.count)
        return "";
    for (; index; index--)
        texts.packed += strlen(texts.packed) + 1;
    return texts.packed;
}

// Moves past at most `*count` rows, and says how many there were.
static inline const void *event_take(struct event *rest, uint64_t *count, size_t width) {
    const event_word *rows = rest->numbers;
    *count = *count < rest->number_count / width ? *count : rest->number_count / width;
    if (*count) {
        rest->numbers += *count * width;
        rest->number_count -= *count * width;
    }
    return rows;
}

static inline void event_copy(struct event *rest, void *to, uint64_t count) {
    const void *from = event_take(rest, &count, 1);
    if (count)
        memcpy(to, from, count * sizeof(uint64_t));
}
