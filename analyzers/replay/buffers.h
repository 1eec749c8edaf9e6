// Fills a replay's buffers before the call, and examines them after it, with the kernels.
#pragma once

#include "analyzers/replay/machine.h"

// Also computes the reference, while the inputs are still as they were.
void buffers_make(struct machine *machine);

// Once the buffers are there: puts in what was captured.
void buffers_restore(const struct machine *machine);
void buffers_check_guards(const struct machine *machine);
void buffers_compare(const struct machine *machine, const struct conditions *conditions);
