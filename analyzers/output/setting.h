// What a run ran on and with, as named facts: for reports, and to compare two runs by.
#pragma once

#include "analyzers/output/views.h"

// An object with one for each of "run", "gpus", "libraries" and "environment", of texts by name.
json_t *setting_of(const struct model *model);
// The program's command line, quoted for a shell. Lasts until text_release.
const char *command_text(const struct process *process);
