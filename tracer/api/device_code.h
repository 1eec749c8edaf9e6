// Which GPUs an image of device code (a fat binary, a cubin or PTX) was built for.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum code_kind {
    CODE_PTX = 1,
    CODE_MACHINE = 2,
    CODE_KIND_MASK = 0xff,
    CODE_EXACT_ARCHITECTURE = 0x100, // sm_90a: runs on that architecture alone
    CODE_FAMILY = 0x200,             // sm_100f: even its PTX runs only within its generation
};

struct code_target {
    uint64_t kind;
    uint64_t architecture; // 90 for sm_90
    uint64_t ptx_version;  // 84 for PTX 8.4; zero if unknown
};

enum { MAX_CODE_TARGETS = 48 };

struct code_targets {
    size_t count;
    struct code_target targets[MAX_CODE_TARGETS];
};

// Copies `size` bytes at `position` of `source`, or returns false.
typedef bool code_reader(const void *source, uint64_t position, void *bytes, size_t size);

// Adds the distinct targets of the image at `position`. Returns the position after it if it is a
// fat binary, and zero otherwise.
uint64_t device_code_read(code_reader *read, const void *source, uint64_t position,
                          struct code_targets *found);

// The size of the image at `start`, which is moved past a wrapper; zero if it cannot be read.
uint64_t device_code_extent(code_reader *read, const void *source, uint64_t *start);
