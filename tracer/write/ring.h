// The process's ring file, and the tracks of records in it.
//
// The file is mapped shared, so what is written is in the trace even if the process is killed in
// the next instant.
#pragma once

#include "tracer/api/api.h"
#include "tracer/format/format.h"
#include "tracer/format/names.h"

#include <limits.h>
#include <stdbool.h>

// For a path; or for a text, with enough after the part that is kept to tell a secret at its end.
enum { SCRATCH_BYTES = PATH_MAX + 512 };

// The writing end of a track. One thread at a time uses it.
struct track_writer {
    uint32_t depth; // calls whose entry is recorded, and whose end is not
    uint32_t tid;
    uint8_t *cursor;
    uint8_t *limit; // a record of any size fits while the cursor is below this
    struct chunk *chunk;
    struct ring_slot *slot;
    uint64_t ticks; // of the last record with a time
    uint64_t calls;
    uint32_t index;
    uint32_t chunks_in_call;     // opened since the last top-level call began
    uint64_t raw_bytes;          // in its current raw file
    char scratch[SCRATCH_BYTES]; // here, since the program's stack may be small
};

struct ring_settings {
    struct destination destination;
    char ring_directory[PATH_MAX - 2 * STEM_BYTES]; // on a local disk; it may be the trace's
    const char *program;
    uint64_t packer, max_bytes;
    bool is_first; // of the run
};

// Makes the ring and opens its catalog. If that fails it leaves no file, and returns NULL.
struct ring_header *ring_create(const struct ring_settings *settings, struct track_writer *catalog);
// Says why the process is not being recorded, if it is not and nobody has said so.
void ring_complain(void);
// Unmaps the ring and leaves its files alone: for the child of a fork.
void ring_forget(void);
// Deletes the files of a process that had nothing to tell. Its catalog must not be written again.
void ring_discard(void);
// Stores the description in the trace, unless another process has.
void ring_store_api(const struct api *api);

bool ring_store_blob(uint64_t id, const void *bytes, size_t size);

// Callers of this take turns.
bool track_open(struct track_writer *track);
void track_next_chunk(struct track_writer *track);
// Gives the track to a thread, and restates its time.
void track_set_thread(struct track_writer *track, uint32_t tid, uint64_t ticks);

// Room for a record of up to RECORD_MAX_BYTES.
static inline uint8_t *track_reserve(struct track_writer *track) {
    if (__builtin_expect(track->cursor >= track->limit, 0))
        track_next_chunk(track);
    return track->cursor;
}

// Publishes the record that ends at `end`. The release store keeps readers from a torn one.
static inline void track_commit(struct track_writer *track, uint8_t kind, uint8_t depth,
                                uint8_t *end) {
    *(struct record *)track->cursor = (struct record){kind, depth, (uint16_t)(end - track->cursor)};
    track->cursor = end;
    // The ring is cold when a program comes round to it again, and the packer's core has read it
    // since. A store that waits for its line would hold up the library's next lock.
    __builtin_prefetch(end + 384, 1);
    __builtin_prefetch(end + 448, 1);
    __atomic_store_n(&track->chunk->header.used, (uint32_t)(end - track->chunk->records),
                     __ATOMIC_RELEASE);
}
