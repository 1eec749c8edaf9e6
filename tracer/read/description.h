// The API description that is stored in a trace.
#pragma once

#include "tracer/api/api.h"
#include "tracer/api/contract.h"

// What reading a function's calls needs most often.
struct function_layout {
    const struct api_function *function;
    const struct api_pointee *pointees;
    const struct contract *contract;
    uint32_t result_size;
    uint16_t args_size;
    bool has_status, has_count;
    bool has_own_null_stream; // a _ptsz or _ptds variant, whose default stream is the thread's
};

struct description {
    const struct api *api;
    // For each function: the same one in api_built_in, whose contract applies; or -1.
    int *built_in;
    struct function_layout *layouts;
};

// Returns NULL if the file is missing or damaged. Every index in what it returns is in range.
struct description *description_load(const char *path);
void description_free(struct description *description);
