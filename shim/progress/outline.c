#include "shim/progress/outline.h"

#include "shim/base/arena.h"
#include "shim/evidence/kernel.h"
#include "shim/progress/cuda.h"
#include "tracer/format/progress.h"

// A node, in the order in which the driver lists them.
struct listed {
    size_t first_dependency, dependency_count, visited_dependencies;
    uint32_t dependent_count, place;
    bool is_overlapped, is_visited;
    struct listed *visited_from;
};

struct listing {
    void **handles, **dependencies;
    uint64_t *edge_data;
    struct listed *nodes;
    struct map by_handle;
    size_t count, edge_count;
};

static int read_dependencies(void *node, void **nodes, uint64_t *data, size_t *count) {
    return cuda.dependencies_with_data ? cuda.dependencies_with_data(node, nodes, data, count)
                                       : cuda.dependencies(node, nodes, count);
}

static bool read_handles(void *graph, void ***handles, size_t *count) {
    return cuda.graph_nodes(graph, NULL, count) == 0 && TAKE(*handles, *count) &&
           (!*count || cuda.graph_nodes(graph, *handles, &(size_t){*count}) == 0);
}

static bool list(struct listing *listing, void *graph) {
    if (!read_handles(graph, &listing->handles, &listing->count) ||
        !TAKE(listing->nodes, listing->count))
        return false;
    for (size_t i = 0; i < listing->count; i++) {
        struct listed *node = &listing->nodes[i];
        if (!map_put(&listing->by_handle, (uintptr_t)listing->handles[i], node) ||
            read_dependencies(listing->handles[i], NULL, NULL, &node->dependency_count))
            return false;
        node->first_dependency = listing->edge_count;
        listing->edge_count += node->dependency_count;
    }
    if (!TAKE(listing->dependencies, listing->edge_count) ||
        !TAKE(listing->edge_data, listing->edge_count))
        return false;
    for (size_t i = 0; i < listing->count; i++) {
        size_t first = listing->nodes[i].first_dependency;
        size_t count = listing->nodes[i].dependency_count;
        if (count && read_dependencies(listing->handles[i], listing->dependencies + first,
                                       listing->edge_data + first, &count))
            return false;
    }
    for (size_t i = 0; i < listing->edge_count; i++) {
        struct listed *from = map_find(&listing->by_handle, (uintptr_t)listing->dependencies[i]);
        if (!from)
            return false;
        from->dependent_count++;
        from->is_overlapped |= listing->edge_data[i] != 0;
    }
    return true;
}

static struct listed *dependency_of(const struct listing *listing, const struct listed *node,
                                    size_t index) {
    return map_find(&listing->by_handle,
                    (uintptr_t)listing->dependencies[node->first_dependency + index]);
}

// CUDA pairs the nodes of two graphs from their ends backwards, by the order of the dependencies.
// Returns how many it placed, which is not all if the graph has a circle.
static size_t place_nodes(struct listing *listing) {
    uint32_t placed = 0;
    for (struct listed *end = listing->nodes; end < listing->nodes + listing->count; end++) {
        for (struct listed *node = end->dependent_count ? NULL : end; node;) {
            if (node->visited_dependencies == node->dependency_count) {
                node->place = placed++;
                node = node->visited_from;
                continue;
            }
            struct listed *next = dependency_of(listing, node, node->visited_dependencies++);
            if (!next->is_visited) {
                next->is_visited = true;
                next->visited_from = node;
                node = next;
            }
        }
    }
    return placed;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the program nests its graphs
static bool freezes_graph(void *node, int type) {
    if (type != NODE_CHILD_GRAPH)
        return type > NODE_RECORD && type != NODE_MEMORY_OPERATIONS;
    void *child;
    void **nodes = NULL;
    size_t count = 0;
    bool does = cuda.child_graph(node, &child) || !read_handles(child, &nodes, &count);
    for (size_t i = 0; i < count && !does; i++)
        does = cuda.node_type(nodes[i], &type) || freezes_graph(nodes[i], type);
    GIVE_BACK(nodes, count);
    return does;
}

static bool describe(struct outline *outline, const struct listing *listing, size_t index) {
    const struct listed *listed = &listing->nodes[index];
    void *handle = listing->handles[index];
    struct node *node = &outline->nodes[listed->place];
    struct kernel_node parameters = {0};
    if (cuda.node_type(handle, &node->type) ||
        !map_put(&outline->by_handle, (uintptr_t)handle, node))
        return false;
    if (node->type == NODE_KERNEL && cuda.kernel_node)
        cuda.kernel_node(handle, &parameters);
    node->origin = (struct origin){
        .node = handle, .kernel = parameters.function ? parameters.function : parameters.kernel};
    memcpy(node->shape, parameters.shape, sizeof node->shape);
    node->first_dependency = (uint32_t)listed->first_dependency;
    node->dependency_count = (uint32_t)listed->dependency_count;
    node->dependent_count = listed->dependent_count;
    node->is_overlapped = listed->is_overlapped;
    outline->is_frozen |= freezes_graph(handle, node->type);
    for (size_t i = 0; i < listed->dependency_count; i++) {
        uint32_t place = dependency_of(listing, listed, i)->place;
        if (place >= listed->place)
            return false;
        outline->dependencies[listed->first_dependency + i] = place;
    }
    return true;
}

static bool are_alike(void *kernel, void *other) {
    const char *name = kernel ? kernel_name(kernel) : NULL;
    const char *other_name = name && other && other != kernel ? kernel_name(other) : NULL;
    return kernel == other || (other_name && strcmp(name, other_name) == 0);
}

// A node may have been given another kernel since it was made.
static void add_origins(struct outline *outline, const struct origins *origins) {
    for (size_t i = origins ? origins->count : 0; i-- > 0;) {
        struct node *node = map_find(&outline->by_handle, (uintptr_t)origins->all[i].node);
        if (node && !node->origin.call && are_alike(node->origin.kernel, origins->all[i].kernel))
            node->origin = origins->all[i];
    }
    for (const struct node *node = outline->nodes; node < outline->nodes + outline->count; node++)
        if (node->origin.kernel && !node->origin.call)
            kernel_name(node->origin.kernel);
    outline->is_frozen |= origins && origins->is_being_captured;
}

bool outline_read(struct outline *outline, void *graph) {
    struct listing listing = {0};
    bool is_read = list(&listing, graph) && place_nodes(&listing) == listing.count;
    *outline = (struct outline){.count = listing.count, .edge_count = listing.edge_count};
    is_read = is_read && TAKE(outline->nodes, outline->count) &&
              TAKE(outline->dependencies, outline->edge_count);
    for (size_t i = 0; is_read && i < listing.count; i++)
        is_read = describe(outline, &listing, i);
    if (is_read)
        add_origins(outline, origins_of(graph));
    else
        outline_clear(outline);
    GIVE_BACK(listing.handles, listing.count);
    GIVE_BACK(listing.nodes, listing.count);
    GIVE_BACK(listing.dependencies, listing.edge_count);
    GIVE_BACK(listing.edge_data, listing.edge_count);
    map_clear(&listing.by_handle);
    return is_read;
}

void outline_clear(struct outline *outline) {
    GIVE_BACK(outline->nodes, outline->count);
    GIVE_BACK(outline->dependencies, outline->edge_count);
    map_clear(&outline->by_handle);
    *outline = (struct outline){0};
}
