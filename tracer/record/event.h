// Writes events: a kind, some numbers and some texts.
#pragma once

#include "tracer/record/ring.h"

struct event_parts {
    const uint64_t *numbers;
    size_t number_count;
    const char *const *texts;
    size_t text_count;
};

#define NUMBERS(...)                                                                               \
    .numbers = (const uint64_t[]){__VA_ARGS__},                                                    \
    .number_count = sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)
#define TEXTS(...)                                                                                 \
    .texts = (const char *const[]){__VA_ARGS__},                                                   \
    .text_count = sizeof((const char *const[]){__VA_ARGS__}) / sizeof(char *)

// Secrets are masked, and what does not fit in one record is cut off. `time` is NULL for a note.
// Returns the record's size.
size_t event_write(struct stream_writer *stream, enum event_kind kind,
                   const struct clock_pair *time, struct event_parts parts);

#define NOTE(stream, kind, ...) event_write(stream, kind, NULL, (struct event_parts){__VA_ARGS__})
