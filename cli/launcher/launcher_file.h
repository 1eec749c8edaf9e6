// The file in which a launcher says how its program ended, and what the trace should hold.
#pragma once

#include "cli/launcher/launcher.h"

#include <jansson.h>

json_t *launch_file_new(const struct outcome *outcome);
// Lists the processes that have these stems, and those of the run that have outlived the program.
void launch_file_add_processes(json_t *launch, const struct program *program, GHashTable *stems);
// Replaces an earlier version.
void launcher_file_write(const struct destination *destination, const json_t *launch);
