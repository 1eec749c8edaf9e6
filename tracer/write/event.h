// Writes the events and notes of schema.txt.
#pragma once

#include "tracer/write/ring.h"

// Secrets are masked, and what does not fit in one record is cut off. `time` is NULL for a note.
// Returns the record's size.
size_t event_write(struct track_writer *track, const struct clock_pair *time,
                   struct event_parts parts);

#define NOTE(track, ...) event_write(track, NULL, EVENT(__VA_ARGS__))
