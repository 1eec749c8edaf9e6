#include "tracer/format/raw.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void raw_path(char path[PATH_MAX], const char *stem, uint32_t track, uint64_t number) {
    snprintf(path, PATH_MAX, "%s" PART_MARK "%" PRIu32 PART_MARK "%" PRIu64 RAW_SUFFIX, stem, track,
             number);
}

void raw_remove(struct ring_header *header, struct ring_slot *slot, const char *path,
                uint64_t number) {
    struct stat status;
    if (__atomic_compare_exchange_n(&slot->first_raw, &number, number + 1, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST) &&
        stat(path, &status) == 0 && unlink(path) == 0)
        __atomic_sub_fetch(&header->raw_bytes, (uint64_t)status.st_size, __ATOMIC_RELAXED);
}
