// Allocates buffers of many sizes. Past LIVE of them, each takes the place of a random one.
// usage: allocations COUNT LIVE

#include "tests/programs/fake_driver.h"

int main(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    long live = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (live < 1)
        return 2;
    uint64_t *buffers = calloc((size_t)live, sizeof *buffers);
    for (long i = 0; i < count; i++) {
        uint64_t *place = &buffers[i < live ? i : random() % live];
        if (*place)
            cuMemFree_v2(*place);
        cuMemAlloc_v2(place, 256 << random() % 12);
    }
    free(buffers);
    return 0;
}
