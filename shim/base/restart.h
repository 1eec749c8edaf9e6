// Starts the program again with other variables, before any of its code has run. The loader reads
// LD_AUDIT and GLIBC_TUNABLES only at start-up.
#pragma once

#include <stddef.h>

// `added` is NAME=VALUE for each. Returns only if it fails, with an errno.
int restart_program(char *const *environment, char *const *added, size_t added_count);
// A script's process is named after the script, and a restart names it after the interpreter.
void restart_restore_name(char *const *environment);
