// What the launcher, or the preloaded copy of the shim, has put in the environment. It is copied,
// because programs overwrite their environment to change their title in ps.
#pragma once

#include "tracer/write/ring.h"

struct settings {
    struct ring_settings ring;
    char program[PATH_MAX];
    char library[PATH_MAX];           // the shim's file
    char library_directory[PATH_MAX]; // with its slash
    bool records_all_calls;
};

extern struct settings settings;

// Returns false if there is no trace to record into.
bool settings_read(void);
