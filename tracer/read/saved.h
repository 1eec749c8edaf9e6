// The saved rows of schema.txt.
#pragma once

#include "tracer/format/schema.h"

#include <jansson.h>

struct saved_field {
    size_t offset, size;
};

#define SAVED_FIELD(type, name) {offsetof(struct type, name), sizeof((struct type *)NULL)->name},
#define SAVED(type) ((const struct saved_field[]){SAVED_##type(SAVED_FIELD){0}})

json_t *row_save(uint64_t key, const void *object, const struct saved_field *fields);
// Members that the row lacks stay as they are.
void row_load(const json_t *row, void *object, const struct saved_field *fields);

static inline uint64_t row_key(const json_t *row) {
    return (uint64_t)json_integer_value(json_array_get(row, 0));
}
