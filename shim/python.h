// Reads CPython's frames (3.9 to 3.14) without its headers and without its lock.
#pragma once

#include "shim/object.h"
#include "shim/stack.h"

void python_loaded(const struct object *object);
void python_unloaded(const struct object *object);
bool python_is_present(void);

// Whether an interpreter of a known layout is running, and has not begun to shut down.
bool python_is_running(void);
// The address of one of the interpreter's symbols, or NULL.
void *python_symbol(const char *name);

// The calling thread's frames, innermost first; at most MAX_PYTHON_FRAMES.
size_t python_frames(struct python_frame *frames);
int python_line(const struct python_frame *frame);

// Tells code objects apart, even one that lies where a freed one did.
uint64_t python_code_id(const char *code);
// Writes the code's file and name to the catalog if they are new, and returns its id.
uint64_t python_record_code(const char *code);

// Copies a str as UTF-8, cut to fit. Anything else gives "".
void python_copy_text(const char *object, char *text, size_t size);

// From now on, records the exception that ends the program, if one does.
void python_watch_exceptions(void);
