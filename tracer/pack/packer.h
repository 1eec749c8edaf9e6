// Compresses rings into pack files while their processes run.
#pragma once

#include "tracer/pack/packs.h"

#include <sys/types.h>

struct packer;

// Packs the rings in `ring_directory` that name `owner` as their packer: this process, or
// one that has died.
struct packer *packer_new(const char *trace_directory, const char *ring_directory, pid_t owner,
                          compactor *compact);
// Packs one ring of a trace, which has lost its packer or never had one, until its process ends.
void packer_attend(const char *ring_link, compactor *compact);

// Saves what is full, and finishes the processes that ended. Returns how many microseconds may
// pass until the next round.
long packer_poll(struct packer *packer);

// How many chunks it has packed; and a new set of the stems of their processes.
uint64_t packer_count_chunks(const struct packer *packer);
GHashTable *packer_copy_stems(const struct packer *packer);

struct packing {
    int error;         // the errno of a write that failed, or zero
    bool was_said;     // a process has said that its recording stopped
    GHashTable *stems; // of the processes whose files it has packed or left, as a set
};

// A last round; frees the packer. Processes that still run go on writing by themselves.
struct packing packer_finish(struct packer *packer);
