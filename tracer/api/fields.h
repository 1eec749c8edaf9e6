// A function's entry and exit as lists of typed fields, for LTTng and for CTF. The entry has the
// arguments; the exit has the result, and what they pointed at.
#pragma once

#include "tracer/api/api.h"

enum field_kind {
    FIELD_SIGNED,
    FIELD_UNSIGNED,
    FIELD_ADDRESS,
    FIELD_ENUM,
    FIELD_REAL,
    FIELD_TEXT,
    FIELD_INTEGERS, // an array of them
};

enum { MAX_FIELDS = 64, FIELD_NAME_BYTES = 80 };

struct field {
    char name[FIELD_NAME_BYTES]; // a struct's members are joined to it: gridDim_x
    enum field_kind kind;
    const struct api_type *type;
    int pointee; // which of the function's it lies in; -1 for the arguments or the result
    uint32_t offset;
};

struct fields {
    unsigned count;
    struct field all[MAX_FIELDS];
};

// What was not recorded is zero, or empty.
struct field_value {
    int64_t integer;
    double real;
    const uint8_t *bytes; // of a text, which need not end in a NUL, or of an array
    size_t count;         // letters or elements
};

void fields_of(const struct api *api, const struct api_function *function, bool is_exit,
               struct fields *fields);
// `bytes` is the arguments, or the result and the pointees, as they were recorded.
void fields_read(const struct api *api, const struct api_function *function,
                 const struct fields *fields, const uint8_t *bytes, size_t size,
                 struct field_value *values);
