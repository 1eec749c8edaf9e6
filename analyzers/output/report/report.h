// A trace's story, for other people: as one HTML page, or in short as Markdown.
#pragma once

#include "analyzers/output/timeline.h"
#include "analyzers/rules/finding.h"

#include <stdio.h>

void report_html(FILE *out, const struct model *model, GHashTable *timelines,
                 const GPtrArray *findings);
void report_markdown(FILE *out, const struct model *model, const GPtrArray *findings);

// The plot of a page, as SVG with its legend. `failure` is marked, unless it is NULL.
void plot_write(FILE *out, const struct timeline *timeline, const struct finding *failure);

// The section with the flame graph, if the process had any blocks.
void flames_write(FILE *out, const struct state *state);

// Text that is safe in HTML, and no longer than this. Lasts until text_release.
const char *html_text(const char *text, long most_letters);
