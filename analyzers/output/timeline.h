// Device memory over time, by holder, in a fixed number of steps however long the run is.
#pragma once

#include "analyzers/model/model.h"

struct share {
    const struct holder *holder;
    uint64_t bytes;
};

struct sample {
    int64_t time_ns;
    uint64_t bytes;
    GArray *shares;
};

struct timeline {
    int64_t from_ns, to_ns;
    GArray *samples; // in order: for each step in which anything changed, its highest and its last
};

// A model, and in `timelines` a struct timeline for each process.
struct model *model_with_timelines(struct trace *trace, GHashTable **timelines);
// The most that was held between two times.
uint64_t timeline_highest(const struct timeline *timeline, int64_t from_ns, int64_t to_ns);
// A few lines of block characters, with their scales.
void timeline_print(const struct timeline *timeline);
