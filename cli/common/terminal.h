// What happens only on a terminal: colour, paging and progress.
#pragma once

#include "tracer/read/trace.h"

#include <stdio.h>

// It is true of stdout while that goes to a pager, too.
bool wants_colour(FILE *file);

// Whether the reader of stdout has gone. While nothing is printed, no write would fail to tell.
bool output_is_unread(void);

// Sends stdout through CUTRACE_PAGER, PAGER or less. pager_end waits for the user to leave it.
void pager_begin(void);
void pager_end(void);

// After a second, shows on stderr how much of one or two traces has been read, in this many passes.
// With no trace it shows only that work goes on.
void progress_begin(const struct trace *trace, const struct trace *other, unsigned passes);
void progress_end(void);
