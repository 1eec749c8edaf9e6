// Work on the machine's other cores.
#pragma once

#include <glib.h>
#include <stdbool.h>

// Calls `work` for each item, on as many cores as there are.
void workers_share(const GPtrArray *items, GFunc work, void *context);
// Whether one more thread would have a core of its own.
bool workers_are_idle(void);
