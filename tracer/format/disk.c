#include "tracer/format/disk.h"

#include "tracer/format/settings.h"

#include <errno.h>
#include <sys/param.h>
#include <sys/statfs.h>

enum { MOST_RESERVED_BYTES = 64 << 20, RESERVED_SHARE = 8, MOST_MATCHED_BYTES = 1 << 30 };

static uint64_t free_bytes(const struct statfs *disk) {
    return (uint64_t)disk->f_bavail * (uint64_t)disk->f_bsize;
}

uint64_t disk_limit_size(const char *directory, uint64_t max_bytes) {
    struct statfs disk;
    // Some file systems do not tell their size.
    if (statfs(directory, &disk) != 0 || !disk.f_blocks)
        return max_bytes;
    return MIN(max_bytes, MAX(free_bytes(&disk) / 3, LEAST_MAX_SIZE));
}

// The program is left as much as the process's trace has taken, and a reserve in any case.
bool disk_has_room(int file, uint64_t more, uint64_t own) {
    struct statfs disk;
    if (fstatfs(file, &disk) != 0 || !disk.f_blocks)
        return true;
    uint64_t total = (uint64_t)disk.f_blocks * (uint64_t)disk.f_bsize;
    uint64_t reserved = MIN(total / RESERVED_SHARE, MOST_RESERVED_BYTES);
    if (free_bytes(&disk) >= more + MAX(reserved, MIN(own + more, MOST_MATCHED_BYTES)))
        return true;
    errno = ENOSPC;
    return false;
}
