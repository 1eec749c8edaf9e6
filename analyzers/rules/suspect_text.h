// Suspects in a finding's words. The texts last until text_release.
#pragma once

#include "analyzers/rules/suspects.h"

const char *stream_text(uint64_t handle);                 // "the default stream", "stream 0x55d0"
const char *suspect_title(const struct suspect *suspect); // "scatter", "a graph"
// "scatter<<<8, 128>>> on the default stream, launched at x.cu:9 in main (call 1.7)"
const char *suspect_text(const struct suspect *suspect);

// The call that says most about where it came from.
static inline const struct call_mark *suspect_call(const struct suspect *suspect) {
    return suspect->launch.call.track ? &suspect->launch.call : &suspect->graph;
}

// The title that all of them have, or NULL.
const char *suspects_title(const struct suspects *suspects);
// "one of 3 kernels", or that title.
const char *suspects_subject(const struct suspects *suspects);

// Points the finding at the launch, or lists them all.
void finding_add_suspects(struct finding *finding, const struct suspects *suspects);
