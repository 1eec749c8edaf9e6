// Findings, as text and as JSON.
#pragma once

#include "analyzers/rules/finding.h"

#include <stdio.h>

void findings_print(FILE *out, const GPtrArray *findings, bool has_colour);
void findings_print_json(FILE *out, const GPtrArray *findings);

unsigned findings_count(const GPtrArray *findings, enum severity severity);

// A JSON array of frames.
void append_stack_json(GString *out, const struct process *process, uint64_t stack);
const char *severity_name(enum severity severity);
// The first few calls inside this one that failed, and say more than it does.
GPtrArray *inner_failures(const struct call *call);
