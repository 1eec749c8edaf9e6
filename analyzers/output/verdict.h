// What can be said of a run besides its findings, and no more than was seen.
#pragma once

#include "analyzers/model/model.h"

#include <stdio.h>

// For a run without an error or a warning, such as "no GPU call failed". Lasts until text_release.
const char *verdict_text(const struct model *model);
// The same as a sentence, with the number of calls.
const char *verdict_sentence(const struct model *model);

// Crashes, and processes that were not traced or still run. The texts last until text_release.
GPtrArray *notices_of(const struct trace *trace);
void notices_print(FILE *out, const struct trace *trace);
