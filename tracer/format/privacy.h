// What of the program's texts may be written to a trace.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { LEAST_MASKED_BYTES = 8 };

// Whether this NAME=VALUE bears on GPUs or on loading libraries.
bool variable_is_recorded(const char *variable);

// Copies a text, with each secret in it replaced by MASK. One that does not fit ends in CUT_MARK.
// `previous` is the argument before it on a command line, or NULL. Returns the length.
size_t copy_masked(char *to, size_t size, const char *text, const char *previous, bool *is_cut);
