// A call with its arguments decoded, as text or as JSON.
#pragma once

#include "tracer/read/call.h"

struct call_style {
    bool is_json;
    bool is_comparable; // without what differs from run to run: addresses, handles and outputs
};

// "name(a=1, b=2) = STATUS (3)", or the JSON object of `show --json` without its closing brace.
void append_call(GString *out, const struct call *call, struct call_style style);

// The value of one argument, and all of them with their names.
void append_argument(GString *out, const struct call *call, unsigned param,
                     struct call_style style);
void append_arguments(GString *out, const struct call *call, struct call_style style);

// The demangled name of the kernel that it launched, or NULL. It lasts.
const char *kernel_of_call(const struct call *call, bool is_brief);

// These last until text_release.
const char *text_call(const struct call *call);
const char *text_process(const struct process *process); // "rank 3 on node7, process 4711"
const char *text_call_id(const struct track *track, uint64_t number);
const char *text_status(const struct call *call); // "CUDA_ERROR_OUT_OF_MEMORY (2)"

// Reads "1.42". Returns false if it is not of that form.
bool parse_call_id(const char *text, unsigned *track, uint64_t *number);
