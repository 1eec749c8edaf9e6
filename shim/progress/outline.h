// A graph's nodes and edges, in an order that is the same for any two graphs that CUDA would
// update one with the other. Every node comes after those that it depends on.
#pragma once

#include "shim/base/map.h"
#include "shim/progress/origins.h"

struct node {
    struct origin origin;
    int type; // enum node_type
    unsigned shape[7];
    uint32_t first_dependency, dependency_count, dependent_count;
    bool is_overlapped; // a dependent may begin before it ends

    // The mark after it writes the node's number, from 1, to a word of its chain.
    bool is_marked;
    uint32_t chain;
    uint64_t replaced_in, reshaped_in; // the executable's version
};

struct outline {
    struct node *nodes;
    uint32_t *dependencies; // indexes of nodes
    size_t count, edge_count;
    struct map by_handle;
    bool is_frozen; // CUDA would not let a node be taken out again
};

// Returns false if the driver refused, or there was no memory.
bool outline_read(struct outline *outline, void *graph);
void outline_clear(struct outline *outline);

#define FOR_EACH_DEPENDENCY(name, outline, node)                                                   \
    for (const uint32_t *name = (outline)->dependencies + (node)->first_dependency;                \
         name < (outline)->dependencies + (node)->first_dependency + (node)->dependency_count;     \
         name++)
