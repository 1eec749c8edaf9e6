// Files that are made from a trace, and so are as private as the trace.
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output {
    FILE *file;
    const char *path;
    char *target, *partial; // NULL for a pipe or a device, which is written directly
};

// An existing file is replaced only once the new one is whole. Exits with status 2 on failure.
struct output output_open(const char *path);
// Says so and returns false if it was not written.
bool output_close(struct output *output);
bool output_write(const char *path, const void *bytes, size_t size);
