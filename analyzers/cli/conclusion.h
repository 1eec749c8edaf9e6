// What the launcher does and says once the program has ended.
#pragma once

#include "analyzers/cli/program.h"

// The diagnosis is made even when it is not printed, to store what it needs of this machine.
void conclude(const struct program *program, bool is_quiet);
