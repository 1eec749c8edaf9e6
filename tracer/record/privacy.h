// What of the command line and the environment may be written to a trace.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Whether `text` contains one of the lower-case `words`, in either case. NULL ends the list.
bool contains_word(const char *text, size_t length, const char *const *words);

// Whether this NAME=VALUE bears on GPUs or on loading libraries.
bool variable_is_recorded(const char *variable);

// Copies an argument or a variable, with whatever looks like a secret replaced by "***".
// `previous` is the argument before it, or NULL. Returns the length.
size_t copy_masked(char *to, size_t size, const char *text, const char *previous);
