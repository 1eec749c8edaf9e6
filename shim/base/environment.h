// The program's environments: reading them, and getting the shim into a child whose own lacks it.
#pragma once

#include "tracer/write/peek.h"

// Another thread may be changing an environment, and one that is given to exec may be wild.
struct environment_walk {
    char *const *next;
    const char *variable;
    char start[64]; // of that variable
    bool has_failed;
    struct peek_window pointers, texts;
};

// Returns false at the end.
bool environment_next(struct environment_walk *walk);
// Where the variable's value is; or NULL.
const char *environment_find(char *const *environment, const char *name);

enum { MOST_ADDED_VARIABLES = 32 };

// What an environment has of cutrace's.
struct environment_survey {
    size_t count;
    bool loads_shim;  // by LD_AUDIT
    bool starts_shim; // and has all that it needs to
    bool is_wild;
};

// Keeps the variables that a child needs.
void environment_configure(void);
struct environment_survey environment_survey(char *const *environment);

// Each writes a copy, for which it needs `count` places, and MOST_ADDED_VARIABLES more.
void environment_with_shim(char **copy, char *const *environment, size_t count);
void environment_without_shim(char **copy, char *const *environment, size_t count);

// Takes out what environment_with_shim added for this process, before any of its code has run.
void environment_hide_added(void);
