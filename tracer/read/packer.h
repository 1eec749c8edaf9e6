// Compresses rings into pack files while their processes run. The launcher drives it.
#pragma once

#include "tracer/read/packs.h"

struct packer;

// Packs the rings in `ring_directory` that name this process as their launcher.
struct packer *packer_new(const char *trace_directory, const char *ring_directory,
                          compactor *compact);
// Packs one ring of a trace, which has lost its launcher or never had one, until its process ends.
void packer_attend(const char *ring_link, compactor *compact);

// Saves what is full, and finishes the processes that ended. Returns how many microseconds may
// pass until the next round.
long packer_poll(struct packer *packer);

// A last round; frees the packer. Processes that still run go on writing by themselves. Returns
// zero or the errno of a write that failed, and sets `was_said` if a process has told of such.
// `stems` gets those of all the processes that it packed, as a set.
int packer_finish(struct packer *packer, bool *was_said, GHashTable **stems);
