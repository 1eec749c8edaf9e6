// Writes the events and notes of schema.txt.
#pragma once

#include "tracer/write/ring.h"

// Secrets are masked, and what does not fit in one record is cut off. `time` is NULL for a note.
// Returns the record's size.
size_t event_write(struct stream_writer *stream, const struct clock_pair *time,
                   struct event_parts parts);

#define NOTE(stream, ...) event_write(stream, NULL, EVENT(__VA_ARGS__))
