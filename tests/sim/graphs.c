// Graphs of kernels and marks. A launch runs their nodes one at a time.

#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_NODES = 1024,
    MAX_DEPENDENCIES = 4,

    NOT_UPDATED = 910
};

struct node {
    struct graph *graph;
    struct kernel *kernel;
    unsigned grid;
    uint32_t *words, word_count, value;
    struct node *dependencies[MAX_DEPENDENCIES];
    size_t dependency_count;
    bool is_placed;
};

struct graph {
    struct node *nodes[MAX_NODES];
    size_t count;
};

struct graph *graph_new(void) {
    return calloc(1, sizeof(struct graph));
}

static struct node *add(struct graph *graph, struct node *const *dependencies, size_t count) {
    struct node *node = graph->nodes[graph->count++] = calloc(1, sizeof *node);
    node->graph = graph;
    for (; node->dependency_count < count; node->dependency_count++)
        node->dependencies[node->dependency_count] = dependencies[node->dependency_count];
    return node;
}

struct node **graph_capture(struct graph *graph, struct kernel *kernel, unsigned grid) {
    struct node **place = &graph->nodes[graph->count];
    add(graph, graph->count ? place - 1 : NULL, graph->count > 0);
    (*place)->kernel = kernel;
    (*place)->grid = grid;
    return place;
}

// The start of CUDA_KERNEL_NODE_PARAMS
struct parameters {
    struct kernel *kernel;
    unsigned shape[7];
    void **values;
};

// Only cutrace adds one this way, and it is a mark.
int sim_cuGraphAddKernelNode(struct node **made, struct graph *graph,
                             struct node *const *dependencies, size_t count,
                             const struct parameters *mark) {
    *made = add(graph, dependencies, count);
    (*made)->words = *(uint32_t **)mark->values[0];
    (*made)->word_count = *(uint32_t *)mark->values[1];
    (*made)->value = *(uint32_t *)mark->values[2];
    return 0;
}

int sim_cuModuleGetFunction(void **function) {
    *function = calloc(1, sizeof(struct kernel));
    return 0;
}

static void take_out(struct node **nodes, size_t *count, const struct node *node) {
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++)
        if (nodes[i] != node)
            nodes[kept++] = nodes[i];
    *count = kept;
}

static int give(struct node **to, size_t *count, struct node *const *nodes, size_t known) {
    for (size_t i = 0; to && i < known; i++)
        to[i] = nodes[i];
    *count = known;
    return 0;
}

int sim_cuGraphGetNodes(const struct graph *graph, struct node **nodes, size_t *count) {
    return give(nodes, count, graph->nodes, graph->count);
}

int sim_cuGraphNodeGetDependencies_v2(const struct node *node, struct node **nodes,
                                      const void *data, size_t *count) {
    (void)data;
    return give(nodes, count, node->dependencies, node->dependency_count);
}

int sim_cuGraphNodeGetType(const struct node *node, int *type) {
    (void)node;
    *type = 0;
    return 0;
}

int sim_cuGraphKernelNodeGetParams_v2(const struct node *node, struct parameters *parameters) {
    *parameters = (struct parameters){node->kernel, {node->grid, 1, 1, 32, 1, 1}, NULL};
    return 0;
}

int sim_cuGraphAddDependencies(const struct graph *graph, struct node **from, struct node **to) {
    (void)graph;
    (*to)->dependencies[(*to)->dependency_count++] = *from;
    return 0;
}

int sim_cuGraphRemoveDependencies(const struct graph *graph, struct node **from, struct node **to) {
    (void)graph;
    take_out((*to)->dependencies, &(*to)->dependency_count, *from);
    return 0;
}

int sim_cuGraphDestroyNode(struct node *node) {
    struct graph *graph = node->graph;
    take_out(graph->nodes, &graph->count, node);
    for (size_t i = 0; i < graph->count; i++)
        take_out(graph->nodes[i]->dependencies, &graph->nodes[i]->dependency_count, node);
    free(node);
    return 0;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a test's graph is long
static void place(struct graph *executable, struct node *node) {
    if (node->is_placed)
        return;
    node->is_placed = true;
    for (size_t i = 0; i < node->dependency_count; i++)
        place(executable, node->dependencies[i]);
    *add(executable, NULL, 0) = *node;
}

int sim_cuGraphInstantiateWithFlags(struct graph **executable, const struct graph *graph) {
    *executable = graph_new();
    for (size_t i = 0; i < graph->count; i++)
        graph->nodes[i]->is_placed = false;
    for (size_t i = 0; i < graph->count; i++)
        place(*executable, graph->nodes[i]);
    return 0;
}

int sim_cuGraphExecUpdate_v2(struct graph *executable, const struct graph *graph) {
    struct graph *update;
    if (graph->count != executable->count)
        return NOT_UPDATED;
    sim_cuGraphInstantiateWithFlags(&update, graph);
    *executable = *update;
    free(update);
    return 0;
}

static bool write_all(struct operation *operation, struct gpu *gpu) {
    (void)gpu;
    const struct node *node = operation->subject;
    for (size_t i = 0; i < node->word_count; i++)
        node->words[i] = node->value;
    return true;
}

int sim_cuGraphLaunch(const struct graph *executable, void *stream) {
    int status = context_status();
    for (size_t i = 0; !status && i < executable->count; i++) {
        struct node *node = executable->nodes[i];
        enqueue(stream, node->kernel ? (struct operation){kernel_has_run, .subject = node->kernel}
                                     : (struct operation){write_all, .subject = node});
    }
    return status;
}
