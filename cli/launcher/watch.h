// --watch: a process that diagnoses the trace while it grows, and prints what is new.
#pragma once

#include "cli/launcher/launcher.h"

// Returns its pid, or -1.
pid_t watch_begin(const struct program *program);
void watch_end(pid_t watcher);
