// What each library's manifest says. docs/api-description.md explains the fields.
#pragma once

#include "tracer/api/library_ids.h"

#include <stdbool.h>

enum library_trait {
    LIBRARY_CORE = 1,         // the driver or the runtime, which share their statuses
    LIBRARY_COMPUTES = 2,     // on the buffers that it is given
    LIBRARY_COMMUNICATES = 4, // with other ranks
    LIBRARY_REPEATABLE = 8,   // a call can be made again from a trace
    LIBRARY_NEEDS_NO_GPU = 16,
    LIBRARY_HAS_POINTER_MODE = 32,   // factors such as alpha may be on either side
    LIBRARY_POOLS = 64,              // hands out blocks of larger allocations
    LIBRARY_PRINTS_COMPLAINTS = 128, // on stderr, as the reference BLAS does
    LIBRARY_HAS_EXACT_SIZES =
        256, // its contracts' sizes are tight enough to check against a tensor
};

enum status_meaning {
    STATUS_MEANS_BAD_ARGUMENT,
    STATUS_MEANS_MAY_BE_SHORT_OF_MEMORY,
    STATUS_MEANS_WRONG_ARCHITECTURE,
    STATUS_MEANS_MISSING_PART,
    STATUS_MEANS_MIXED_PARTS,
    STATUS_MEANS_UNSUPPORTED,
    STATUS_MEANING_COUNT
};

enum version_style {
    VERSION_NONE,
    VERSION_PROPERTY, // status f(0, 1 or 2, int *part)
    VERSION_PARTS,    // status f(int *major, int *minor)
    VERSION_NUMBER,   // status f(int *number)
    VERSION_RESULT,   // size_t f(void)
};

// Each list ends with NULL, and a text that the manifest lacks is empty.
struct api_library {
    const char *name, *title; // "cudnn", as in JSON; "cuDNN", as in prose
    const char *prefix;
    const char *const *files, *const *variables;
    const struct api_library *whole; // that its files are parts of; or NULL
    unsigned traits;
    int in_progress; // a status that is no failure; or zero
    struct {
        const char *function;
        enum version_style style;
        int major_unit, minor_unit;
    } version;
    const char *status, *error_text, *last_error, *error_log;
    const char *header, *link;
    const char *const *meanings[STATUS_MEANING_COUNT];
};

// The last is for a library that only a later cutrace knows.
extern const struct api_library api_libraries[API_LIBRARY_COUNT + 1];

static inline const struct api_library *api_library(enum library_id id) {
    return &api_libraries[id < API_LIBRARY_COUNT ? id : API_LIBRARY_COUNT];
}

#define FOR_EACH_LIBRARY(name)                                                                     \
    for (const struct api_library *name = api_libraries; name < api_libraries + API_LIBRARY_COUNT; \
         name++)

static inline bool library_has(enum library_id id, enum library_trait trait) {
    return api_library(id)->traits & trait;
}

enum { NO_MAJOR = 255 };

// Which library a file name or soname belongs to, and its major version or NO_MAJOR.
bool library_of_file(const char *path, enum library_id *id, unsigned *major);

// Whether an exported symbol looks like part of the library's API, described or not.
bool library_owns(const struct api_library *library, const char *symbol);
