// A binding joins a thunk to one function of one loaded library.
#pragma once

#include "shim/base/object.h"
#include "shim/intercept/thunks.h"
#include "tracer/write/call.h"

struct binding {
    void *real; // first, for the thunks
    struct signature signature;
    uint8_t shortcuts; // see thunks.h
    uint8_t flags;     // enum api_function_flags
    uint8_t stack_words;
    uint8_t kernel_param, parameters_param; // of a launch
    bool returns_status : 1, is_launch : 1, has_a_mode : 1;
    bool has_symbol : 1;
    bool returns_count : 1;
    bool is_core : 1; // of the driver or the runtime
    bool is_plain;    // a call that succeeds needs no hook
    bool was_called;
    struct object *object;
    union {
        const Elf64_Sym *symbol;
        const char *name; // if cuGetProcAddress gave the function out
    };
};

static inline const char *binding_name(const struct binding *binding) {
    return binding->has_symbol ? binding->object->names + binding->symbol->st_name : binding->name;
}

extern struct binding bindings[MAX_BINDINGS];

// A mode has put it in the place of a call's own, so that the library is not called.
static inline bool binding_is_stand_in(const struct binding *binding) {
    return (uintptr_t)binding - (uintptr_t)bindings >= sizeof bindings;
}

static inline bool binding_is_described(const struct binding *binding) {
    return binding->shortcuts & SHORTCUT_DESCRIBED;
}

static inline enum api_hook binding_hook(const struct binding *binding) {
    return signature_function(&binding->signature)->hook;
}

// NULL until a mode registers.
extern bool (*binding_has_a_mode)(const struct binding *binding);

// From now on, calls that succeed take the shortest path that they can.
void binding_make_plain(struct binding *binding);

// Points a GPU library's exported functions at thunks.
void bindings_wrap_library(struct object *object);

// The thunk for a function, or `real` itself if there is none left. `function` may be -1.
void *binding_wrap(struct object *object, void *real, int function, const char *name,
                   bool is_described_release);

// The thunk for a function of the shim's own, which stands for a library that has no file. Of the
// object, only the library and the major version need be set.
void *binding_of_own(struct object *object, const char *name, void *real);

// The binding whose thunk is at `address`, or whose real function contains it; or NULL.
const struct binding *binding_of_thunk(const void *address);
const struct binding *binding_containing(const void *address);
void *binding_thunk(const struct binding *binding);

// A library's own function, past the thunk; or NULL.
void *real_function(const struct object *object, const char *name);
