// Findings, as text and as JSON.
#pragma once

#include "analyzers/rules/finding.h"

#include <stdio.h>

void findings_print(FILE *out, const GPtrArray *findings, bool has_colour);
// With the trace's notices and problems, unless it is NULL.
void findings_print_json(FILE *out, const GPtrArray *findings, const struct trace *trace);

unsigned findings_count(const GPtrArray *findings, enum severity severity);

static inline bool findings_have_alarms(const GPtrArray *findings) {
    return findings->len > findings_count(findings, SEVERITY_NOTE);
}

// Where it is marked on a timeline. Its own time may be that of an earlier call like it.
static inline int64_t finding_marked_ns(const struct finding *finding) {
    return finding->call ? call_time_ns(finding->call) : finding->time_ns;
}

// A JSON array of frames.
void append_stack_json(GString *out, const struct process *process, uint64_t stack);
const char *severity_name(enum severity severity);
// The first few calls inside this one that failed, and say more than it does.
GPtrArray *inner_failures(const struct call *call);
// Whether its call is printed under its headline.
bool finding_shows_call(const struct finding *finding);
