// A binding joins a thunk to one function of one loaded library.
#pragma once

#include "shim/object.h"
#include "shim/thunks.h"
#include "tracer/record/call.h"

struct binding {
    void *real; // first, for the thunks
    struct signature signature;
    struct object *object;
    const char *name;
    const Elf64_Sym *symbol; // NULL if cuGetProcAddress gave the function out
    uint8_t flags;           // enum api_function_flags
    uint8_t stack_words;
    bool is_described, returns_status;
    bool is_plain;  // a call that succeeds needs nothing but its records
    bool was_called;
};

extern struct binding bindings[MAX_BINDINGS];

// Points a GPU library's exported functions at thunks.
void bindings_wrap_library(struct object *object);

// The thunk for a function, or `real` itself if there is none left. `function` may be -1.
void *binding_wrap(struct object *object, void *real, int function, const char *name,
 bool is_described_release);

// The binding whose thunk is at `address`, or whose real function contains it; or NULL.
const struct binding *binding_of_thunk(const void *address);
const struct binding *binding_containing(const void *address);
void *binding_thunk(const struct binding *binding);

// A library's own function, past the thunk; or NULL.
void *real_function(const struct object *object, const char *name);
