// The input is a fat binary, a cubin or PTX.

#include "tracer/api/device_code.h"

#include <string.h>

struct input {
    const uint8_t *bytes;
    size_t size;
};

static bool read_input(const void *source, uint64_t position, void *bytes, size_t size) {
    const struct input *input = source;
    if (position > input->size || size > input->size - position)
        return false;
    memcpy(bytes, input->bytes + position, size);
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    struct input input = {bytes, size};
    struct code_targets found = {0};
    device_code_read(read_input, &input, 0, &found);
    device_code_extent(read_input, &input, &(uint64_t){0});
    return 0;
}
