// Writes a plan as a standalone C program.
#pragma once

#include "analyzers/replay/plan.h"

#define SOURCE_DATA_MARK "cutrace's data\n" // begins a reproducer's data

// `file` is only for the compile command on top. Returns NULL if the trace has a name that is not
// one of the API's, so that nothing from a trace can become code.
// Captured memory and device code are added to `data`, which belongs in FILE.data.
char *plan_source(const struct plan *plan, const char *file, GByteArray *data);
