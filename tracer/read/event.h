// An event of the catalog, or a note on a call.
#pragma once

#include "tracer/format/format.h"

// Returns false if the record is not a whole event. It must lie within readable memory.
bool event_parse(const struct record *record, struct event *event);

// The record at `at`, or NULL if no whole one lies before `end`.
static inline const struct record *record_at(const uint8_t *at, const uint8_t *end) {
    const struct record *record = (const struct record *)at;
    bool is_whole = (size_t)(end - at) >= sizeof *record && record->size >= sizeof *record &&
                    record->size <= end - at;
    return is_whole ? record : NULL;
}
