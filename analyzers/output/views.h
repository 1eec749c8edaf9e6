// Each view gathers a JSON object from a trace, and can print that object as text.
#pragma once

#include "analyzers/model/model.h"
#include "analyzers/output/table.h"

json_t *summary_gather(struct trace *trace);
void summary_print(const json_t *summary);

json_t *memory_at_peaks(const struct model *model);
// NULL if there is no such call.
json_t *memory_at_call(const struct model *model, unsigned track, uint64_t number);
// `timelines` are those of model_with_timelines.
void memory_print(const json_t *memory, const struct model *model, GHashTable *timelines);

json_t *libraries_gather(const struct trace *trace);
void libraries_print(const json_t *libraries);

json_t *diff_gather(const struct model *good, const struct model *bad);
void diff_print(const json_t *diff);
