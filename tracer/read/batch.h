// Parses one track, a few chunks at a time, into whole top-level calls.
#pragma once

#include "tracer/read/call.h"

struct batch {
    uint8_t *records;
    struct call *calls;
    size_t size, capacity;
    uint32_t count, call_capacity;
};

// Where a track is, between two top-level calls.
struct position {
    uint64_t ticks, calls;
    uint32_t tid;
};

struct parser {
    const struct track *track;
    unsigned next_chunk;
    bool follows_gap;
    uint64_t cut; // calls up to this one are left out
    struct position position;
    // The start of a call that goes on in the next chunk. It lies in the last batch.
    const uint8_t *tail;
    size_t tail_size;
};

// Reads about `chunks` chunks. The count of calls is zero only at the end of the track. The last
// batch, which may be this one, must not have been cleared.
void batch_fill(struct batch *batch, struct parser *parser, unsigned chunks);
void batch_clear(struct batch *batch);
