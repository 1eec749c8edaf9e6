// What a process does when no packer takes its chunks.
#pragma once

#include "tracer/format/format.h"

// Notes where the command is, from where the shim is.
void unattended_configure(const char *library_directory);
// Called whenever a thread has had to write chunks out itself. Says so once if the packer has
// been killed or stopped. If the process has none, and its trace is on its way to --max-size,
// starts a packer that is nobody's child and ends with the process.
void unattended_check(struct ring_header *header, const char *ring_link);
