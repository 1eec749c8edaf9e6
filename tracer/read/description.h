// The API description that is stored in a trace.
#pragma once

#include "tracer/api/api.h"

struct description {
    const struct api *api;
    // For each function: the same one in api_built_in, whose contract applies; or -1.
    int *built_in;
};

// Returns NULL if the file is missing or damaged. Every index in what it returns is in range.
struct description *description_load(const char *path);
void description_free(struct description *description);
