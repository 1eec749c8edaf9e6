// What --capture stored for a process.
#pragma once

#include "tracer/read/call.h"

struct blobs;

// Never NULL; a process without a data file has no blobs.
struct blobs *blobs_open(const struct process *process);
void blobs_close(struct blobs *blobs);

// Valid until the blobs are closed; NULL if there is no such blob.
const uint8_t *blobs_find(const struct blobs *blobs, uint64_t id, size_t *size);

// How many bytes from `address` on were captured before or after the call.
uint64_t captured_size(const struct call *call, bool is_after, uint64_t address);

// Copies captured memory. Returns false unless all of it is there.
bool blobs_read_memory(const struct blobs *blobs, const struct call *call, bool is_after,
                       uint64_t address, uint64_t size, uint8_t *to);
