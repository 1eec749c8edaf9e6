// Reads ring files, for the trace reader and for the packer.
#pragma once

#include "tracer/format/format.h"

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct ring_file {
    struct ring_header *header;
    size_t size;
    uint32_t tracks; // how many of them are mapped
};

// Maps the ring, or maps it again if it has grown. Returns false if it is not, or not yet, a ring.
bool ring_file_map(struct ring_file *ring, const char *path, bool is_writable);
void ring_file_unmap(struct ring_file *ring);
struct ring_slot *ring_file_slot(const struct ring_file *ring, uint32_t track);

// Copies the whole records of a chunk. Returns false if the ring no longer holds it.
bool ring_file_copy(const struct ring_slot *slot, uint64_t sequence, struct chunk *copy);

// Adds the ring's counts of unrecorded calls to `counted`, of MAX_FUNCTIONS entries.
void ring_file_count(const struct ring_file *ring, uint64_t *counted);

// None if it cannot be read.
GPtrArray *directory_names(const char *directory);

// The trace's own files that have this suffix, as paths, by the stem of their process. The
// values are GPtrArrays.
GHashTable *files_by_stem(const char *directory, const char *suffix);

// Writes a file that only its owner can read. A reader sees the old contents or all of the new.
bool file_replace(const char *path, const void *bytes, size_t size);
