// Answers about the machine that a trace was recorded on: its files, symbols and libraries.
//
// The launcher stores those that a diagnosis used in the trace, so that it reads the same
// elsewhere. Others are worked out when they are asked for, if this is still that machine.
#pragma once

#include "tracer/read/trace.h"

typedef json_t *fact_finder(const struct process *process, const void *question);

// The stored answer; or the finder's, if it may be asked here; or NULL. The trace owns it.
json_t *fact_of_host(const struct process *process, const char *key, fact_finder *finder,
                     const void *question);
// Likewise, for a library: the finder, which is given the library, runs wherever its file is the
// same.
json_t *fact_of_file(const struct process *process, const struct library *library,
                     const char *topic, fact_finder *finder);

// A JSON string of any bytes.
json_t *json_text(const char *text);
