// Marks in a graph are tiny kernels that write to host memory, where they can be read even after a
// fault. They are in the program's graph only while it is being instantiated, or used for an
// update.
#pragma once

#include "shim/progress/context.h"
#include "shim/progress/outline.h"

// Sets `is_marked` and `chain` of the nodes. Returns how many chains, and so words, there are.
size_t marks_choose(struct outline *outline);

struct added_marks {
    void *graph;
    void **after;   // for each node its mark or NULL, and then the one that ends the graph
    size_t rewired; // how many nodes come after the marks before them
};

// If it returns false, the graph is as it was.
bool marks_add(struct added_marks *added, void *graph, const struct outline *outline,
               const struct context *context, const uint32_t *words, size_t word_count);
// The node that a mark follows; NULL for the last mark; and any other node itself.
void *marks_hide(const struct added_marks *added, const struct outline *outline, void *node);
void marks_remove(struct added_marks *added, const struct outline *outline);
