#include "shim/progress/origins.h"

#include "shim/base/arena.h"
#include "shim/base/map.h"
#include "shim/evidence/kernel.h"
#include "shim/progress/cuda.h"
#include "tracer/format/progress.h"

static struct {
    struct spin lock;
    struct map by_graph;
} graphs;

struct origin origin_now(const struct thread *thread, void *node, void *kernel) {
    const struct call_registers *outermost = thread->open[0].call;
    const struct object *caller = object_at(outermost->return_address);
    const char *name = kernel ? kernel_name(kernel) : NULL;
    return (struct origin){node,
                           kernel,
                           call_key_of(thread->track.index, thread->track.calls),
                           thread->stack,
                           outermost->binding->signature.index,
                           outermost->binding->is_core &&
                               kernel_is_users(name, caller ? caller->map->l_name : NULL)};
}

static bool make_room(struct origins *origins) {
    struct origin *larger;
    size_t room = 2 * origins->room + 1;
    if (origins->count < origins->room)
        return true;
    if (!TAKE(larger, room))
        return false;
    if (origins->count)
        memcpy(larger, origins->all, origins->count * sizeof *larger);
    GIVE_BACK(origins->all, origins->room);
    origins->all = larger;
    origins->room = room;
    return true;
}

static void add(void *graph, struct origin origin, void *context, bool is_captured) {
    spin_lock(&graphs.lock);
    struct origins *origins = map_find(&graphs.by_graph, (uintptr_t)graph);
    if (!origins && TAKE(origins, 1) && map_put(&graphs.by_graph, (uintptr_t)graph, origins))
        origins->context = context;
    if (origins) {
        origins->context = origins->context == context ? context : NULL;
        origins->is_being_captured |= is_captured;
    }
    if (origins && make_room(origins))
        origins->all[origins->count++] = origin;
    spin_unlock(&graphs.lock);
}

// Returns the graph, or NULL. `*last` is the node that was just added, if that is plain.
static void *graph_of(void *stream, void **last) {
    enum { ACTIVE = 1 };
    int status = 0;
    void *graph = NULL;
    void *const *nodes = NULL;
    size_t count = 0;
    if (cuda.capture_info_with_data)
        cuda.capture_info_with_data(stream, &status, NULL, &graph, &nodes,
                                    &(const uint64_t *){NULL}, &count);
    else if (cuda.capture_info)
        cuda.capture_info(stream, &status, NULL, &graph, &nodes, &count);
    *last = status == ACTIVE && count == 1 ? *nodes : NULL;
    return status == ACTIVE ? graph : NULL;
}

void origins_note_captured(const struct thread *thread, void *stream, void *kernel) {
    void *node;
    void *context = NULL;
    void *graph = graph_of(stream, &node);
    if (graph && cuda.stream_context(stream, &context) == 0)
        add(graph, origin_now(thread, node, kernel), context, true);
}

void origins_note_added(const struct thread *thread, void *graph, void *node) {
    struct kernel_node parameters = {0};
    int type = -1;
    if (cuda.node_type(node, &type) == 0 && type == NODE_KERNEL && cuda.kernel_node)
        cuda.kernel_node(node, &parameters);
    void *kernel = parameters.function ? parameters.function : parameters.kernel;
    if (!parameters.context)
        cuda.current_context(&parameters.context);
    add(graph, origin_now(thread, node, kernel), parameters.context, false);
}

void origins_end_capture(void *stream) {
    struct origins *origins = (struct origins *)origins_of(graph_of(stream, &(void *){NULL}));
    if (origins)
        origins->is_being_captured = false;
}

const struct origins *origins_of(void *graph) {
    spin_lock(&graphs.lock);
    const struct origins *origins = map_find(&graphs.by_graph, (uintptr_t)graph);
    spin_unlock(&graphs.lock);
    return origins;
}

void origins_drop(void *graph) {
    spin_lock(&graphs.lock);
    struct origins *origins = map_remove(&graphs.by_graph, (uintptr_t)graph);
    spin_unlock(&graphs.lock);
    if (origins)
        GIVE_BACK(origins->all, origins->room);
    GIVE_BACK(origins, 1);
}

void origins_forget(void) {
    memset(&graphs, 0, sizeof graphs);
}
