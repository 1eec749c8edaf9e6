// Runs a program under the shim.
#pragma once

#include "cli/launcher/launcher.h"

// Ends this process as the program ended. Returns only if it could not be started, with the exit
// status for that, and has then said why.
int program_run(struct program *program);

// Has the loader list what a file needs, to nowhere, and returns the directory of that trace; or
// says why it cannot, and returns NULL.
char *program_list_needs(const char *path);
// Deletes that.
void program_remove_trace(const char *trace);
