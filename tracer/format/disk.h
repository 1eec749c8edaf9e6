// Keeps a trace from taking the last of a disk, which the program may need for its own results.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The --max-size that the disk of this directory can bear.
uint64_t disk_limit_size(const char *directory, uint64_t max_bytes);

// Whether `more` may be added to the file, by a process whose files have `own` bytes. If not, errno
// is ENOSPC.
bool disk_has_room(int file, uint64_t more, uint64_t own);
