// The calls of a trace, one a line.
#pragma once

#include "tracer/read/trace.h"

#include <stdio.h>

struct call_filter {
    bool is_json, only_errors, with_stacks, follows, has_colour;
    const char *glob;      // of names, or NULL
    unsigned around_track; // zero for all calls
    uint64_t around_number;
};

struct printer;

struct printer *printer_new(const struct call_filter *filter, FILE *file);
// Prints the calls that it has not printed before, so a running trace may be opened and given to
// it again. Returns false if there is no call to show the surroundings of.
bool printer_print(struct printer *printer, struct trace *trace);
void printer_free(struct printer *printer);
