// What others saw of a trace's processes: the launchers' files, and incidents.
#pragma once

#include "tracer/read/trace.h"

// Links each process to the one that it was forked from or replaced, and gives it its end.
// `launches` is from files_by_stem. `is_whole` says that all of the trace's processes have been
// opened.
void endings_read(struct trace *trace, GHashTable *launches, bool is_whole);
