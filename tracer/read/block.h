// Reads and compresses the blocks that raw, pack and kept files consist of.
#pragma once

#include "tracer/format/format.h"

#include <stdbool.h>
#include <sys/types.h>

enum block_result { BLOCK_FOUND, BLOCK_NO_MORE, BLOCK_CUT_SHORT, BLOCK_DAMAGED };

// Reads the header at `offset` of a file of `size` bytes.
enum block_result block_read_header(int file, off_t offset, off_t size, struct block_header *block);
// Reads the `chunk.used` bytes of the block at `offset`. Any thread may call it.
bool block_read(int file, off_t offset, const struct block_header *block, void *bytes);

// Appends `chunk`, which it spoils, compressed. Returns the bytes written, or zero with errno set.
size_t block_append(int file, enum block_kind kind, uint32_t track, struct chunk *chunk);
