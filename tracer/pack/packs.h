// One process's pack files: appends to the newest, and has the oldest replaced at --max-size.
#pragma once

#include "tracer/format/format.h"

#include <glib.h>

// Writes a kept file that stands for the packs at these paths, which hold chunks that were opened
// up to `last_ticks`. It runs in a thread of its own. Returns zero or an errno.
typedef int compactor(const char *stem, const GPtrArray *packs, uint64_t last_ticks,
                      uint64_t most_bytes);

struct packs;

// Goes on after those that an earlier packer left.
struct packs *packs_new(const char *stem, compactor *compact);
void packs_free(struct packs *packs);

// Whether another chunk may be appended now. It begins and ends compactions, and waits for one
// only if `may_wait`.
bool packs_have_room(struct packs *packs, struct ring_header *header, bool may_wait);
// The chunk is spoilt. After one failure nothing more is written, and so nothing gets deleted.
bool packs_append(struct packs *packs, struct ring_header *header, enum block_kind kind,
                  uint32_t track, struct chunk *chunk);
// Closes the newest file, and returns zero or the errno of the first failure.
int packs_flush(struct packs *packs);
