// Raw files: where a thread puts its chunks when no packer has taken them in time. Each track has
// its own, so that threads do not wait for each other, and only its newest one grows.
#pragma once

#include "tracer/format/format.h"

#include <limits.h>
#include <stdbool.h>

// A trace's path is short enough for all of its files' names; see directory_claim.
void raw_path(char path[PATH_MAX], const char *stem, uint32_t track, uint64_t number);
// Deletes the track's oldest raw file, if that is still the one with this number.
void raw_remove(struct ring_header *header, struct ring_slot *slot, const char *path,
                uint64_t number);
