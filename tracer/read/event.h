// An event of the catalog, or a note on a call.
#pragma once

#include "tracer/format/format.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct event {
    enum event_kind kind;
    int64_t time_ns; // for the catalog's
    size_t number_count, text_count;
    const uint8_t *numbers;
    const char *texts;
};

// Returns false if the record is not a whole event. It must lie within readable memory.
bool event_parse(const struct record *record, struct event *event);

// Past the end these give zero and "", so that a short event cannot mislead the reader into
// memory that is not its own.
static inline uint64_t event_number(const struct event *event, size_t index) {
    uint64_t number = 0;
    if (index < event->number_count)
        memcpy(&number, event->numbers + index * sizeof number, sizeof number);
    return number;
}
const char *event_text(const struct event *event, size_t index);

// The record at `at`, or NULL if no whole one lies before `end`.
static inline const struct record *record_at(const uint8_t *at, const uint8_t *end) {
    const struct record *record = (const struct record *)at;
    bool is_whole = (size_t)(end - at) >= sizeof *record && record->size >= sizeof *record &&
                    record->size <= end - at;
    return is_whole ? record : NULL;
}
