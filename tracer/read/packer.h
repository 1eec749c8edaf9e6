// Compresses rings into pack files while their processes run. The launcher drives it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct packer;

// Packs the rings in `ring_directory` that name this process as their launcher.
struct packer *packer_new(const char *trace_directory, const char *ring_directory);

// Saves what is full, and finishes the processes that ended. Returns how many chunks were waiting
// in the fullest ring.
unsigned packer_poll(struct packer *packer);

// A last round; frees the packer. Processes that still run go on writing by themselves.
// Returns zero, or the errno of a write that failed.
int packer_finish(struct packer *packer);
