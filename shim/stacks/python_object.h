// Reads CPython's objects. Any address may be given: what is not of the right type reads as empty.
#pragma once

#include "shim/base/cache.h"
#include "shim/stacks/frames.h"

// A pointer-sized field, or NULL.
const char *python_field(const char *object, size_t offset);
// `flag` is one of TYPE_IS_*.
bool python_is_a(const char *object, unsigned long flag);
// Copies a str as UTF-8, cut to fit.
void python_copy_text(const char *object, char *text, size_t size);

// Has `type`, which is PyCode_Type, report each code object that is freed. NULL forgets them all.
void python_watch_code(char *type);

// A hash of the code's file, name and lines, since another soon gets the address of a freed one.
// Zero if it is no code object.
uint64_t python_hash_code(const char *code);

// The same, remembered. The code must stay alive meanwhile.
extern struct cache python_code_ids;
uint64_t python_identify_code(const char *code);
static inline uint64_t python_code_id(const char *code) {
    uint64_t id;
    return cache_find(&python_code_ids, (uintptr_t)code, &id) ? id : python_identify_code(code);
}

// Writes the frame's file and function to the catalog if they are new, and returns its line.
unsigned python_describe_frame(const struct python_frame *frame);
// Only writes those, for a frame of another thread. Returns false if its code has been freed.
bool python_describe_passing_code(const struct python_frame *frame);
