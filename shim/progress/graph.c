#include "shim/progress/graph.h"

#include "shim/base/catalog.h"
#include "shim/progress/cuda.h"
#include "tracer/format/progress.h"

#include <sys/param.h>

enum { MOST_CANDIDATES = 120 }; // as many as a record holds

struct executable {
    int references; // the program's handle, and launches that have not been seen to finish
    struct outline outline;
    uint64_t version;
    struct context *context;
    uint32_t *words; // NULL if it has no marks
    size_t word_count;
    void *stream; // of its launches
    bool has_several_streams;
};

static struct {
    struct spin lock;
    struct map by_handle;
} executables;

static void drop_words(struct executable *executable) {
    if (executable->words)
        arena_give_back(&executable->context->words, executable->words,
                        executable->word_count * sizeof *executable->words);
    executable->words = NULL;
}

void executable_release(struct executable *executable) {
    if (!executable || __atomic_sub_fetch(&executable->references, 1, __ATOMIC_ACQ_REL))
        return;
    drop_words(executable);
    outline_clear(&executable->outline);
    GIVE_BACK(executable, 1);
}

struct executable *executable_find(void *handle) {
    spin_lock(&executables.lock);
    struct executable *executable = map_find(&executables.by_handle, (uintptr_t)handle);
    if (executable)
        __atomic_add_fetch(&executable->references, 1, __ATOMIC_RELAXED);
    spin_unlock(&executables.lock);
    return executable;
}

uint64_t executable_note_launch(struct executable *executable, void *stream) {
    __atomic_add_fetch(&executable->references, 1, __ATOMIC_RELAXED);
    executable->has_several_streams |= executable->stream && executable->stream != stream;
    executable->stream = stream;
    return executable->version;
}

void graph_destroyed(void *handle) {
    origins_drop(handle);
    spin_lock(&executables.lock);
    struct executable *executable = map_remove(&executables.by_handle, (uintptr_t)handle);
    spin_unlock(&executables.lock);
    executable_release(executable);
}

void graph_begin_instantiation(struct graph_change *change, void *graph) {
    struct executable *executable;
    *change = (struct graph_change){0};
    if (!TAKE(executable, 1))
        return;
    executable->references = 1;
    if (!outline_read(&executable->outline, graph)) {
        executable_release(executable);
        return;
    }
    change->executable = executable;
    // A mark belongs to a context, and must not tie the graph to one that it did not need.
    const struct origins *origins = origins_of(graph);
    struct context *context = executable->context = context_current();
    if (!context || !__atomic_load_n(&context->mark, __ATOMIC_ACQUIRE) ||
        (origins && origins->context != context->handle))
        return;
    executable->word_count = marks_choose(&executable->outline);
    if (executable->word_count)
        executable->words = context_take_words(context, executable->word_count);
    if (executable->words && !marks_add(&change->marks, graph, &executable->outline, context,
                                        executable->words, executable->word_count))
        drop_words(executable);
}

bool graph_give_up_marks(struct graph_change *change) {
    if (!change->marks.after)
        return false;
    marks_remove(&change->marks, &change->executable->outline);
    drop_words(change->executable);
    return true;
}

void graph_end_instantiation(struct graph_change *change, void *handle) {
    // One that had this handle before went with its context.
    graph_destroyed(handle);
    if (!change->executable)
        return;
    marks_remove(&change->marks, &change->executable->outline);
    spin_lock(&executables.lock);
    bool is_kept = handle && map_put(&executables.by_handle, (uintptr_t)handle, change->executable);
    spin_unlock(&executables.lock);
    if (!is_kept)
        executable_release(change->executable);
    change->executable = NULL;
}

// The update must have its marks at the same places. Where it cannot, CUDA refuses it anyway.
void graph_begin_update(struct graph_change *change, void *handle, void *graph) {
    *change = (struct graph_change){.executable = executable_find(handle)};
    const struct executable *executable = change->executable;
    struct outline *update = &change->update;
    if (!executable || !outline_read(update, graph) || !executable->words || update->is_frozen ||
        update->count != executable->outline.count)
        return;
    for (size_t i = 0; i < update->count; i++) {
        update->nodes[i].is_marked = executable->outline.nodes[i].is_marked;
        update->nodes[i].chain = executable->outline.nodes[i].chain;
    }
    marks_add(&change->marks, graph, update, executable->context, executable->words,
              executable->word_count);
}

// The node keeps its handle, which is that of the graph that was instantiated.
static void change_node(const struct executable *executable, struct node *node,
                        struct origin origin, const unsigned *shape) {
    if (origin.kernel != node->origin.kernel)
        node->replaced_in = executable->version;
    if (memcmp(shape, node->shape, sizeof node->shape) != 0)
        node->reshaped_in = executable->version;
    origin.node = node->origin.node;
    node->origin = origin;
    memcpy(node->shape, shape, sizeof node->shape);
}

void graph_end_update(struct graph_change *change, bool has_succeeded) {
    struct executable *executable = change->executable;
    marks_remove(&change->marks, &change->update);
    if (executable && has_succeeded) {
        const struct node unknown = {0};
        executable->version++;
        for (size_t i = 0; i < executable->outline.count; i++) {
            const struct node *now = change->update.count == executable->outline.count
                                         ? &change->update.nodes[i]
                                         : &unknown;
            change_node(executable, &executable->outline.nodes[i], now->origin, now->shape);
        }
    }
    outline_clear(&change->update);
    executable_release(executable);
    change->executable = NULL;
}

void executable_set_kernel(const struct thread *thread, void *handle, void *node_handle,
                           const struct kernel_node *parameters) {
    struct executable *executable = executable_find(handle);
    struct node *node =
        executable ? map_find(&executable->outline.by_handle, (uintptr_t)node_handle) : NULL;
    void *kernel = parameters->function ? parameters->function : parameters->kernel;
    if (node) {
        executable->version++;
        change_node(executable, node,
                    kernel == node->origin.kernel ? node->origin : origin_now(thread, NULL, kernel),
                    parameters->shape);
    }
    executable_release(executable);
}

static uint32_t word_of(const struct executable *executable, size_t chain) {
    return __atomic_load_n(&executable->words[chain], __ATOMIC_RELAXED);
}

uint64_t executable_position(const struct executable *executable) {
    uint64_t sum = 0;
    for (size_t i = 0; executable && executable->words && i < executable->word_count; i++)
        sum += word_of(executable, i);
    return sum;
}

bool executable_is_running_here(const struct executable *executable) {
    return executable_position(executable) && !executable->has_several_streams;
}

static struct event_graph_progress_candidates row_of(const struct node *node, uint64_t version) {
    static const struct node unknown;
    const struct node *then = node->replaced_in > version ? &unknown : node;
    const unsigned *shape = node->reshaped_in > version ? unknown.shape : then->shape;
    return (struct event_graph_progress_candidates){(uint64_t)node->type,
                                                    (uintptr_t)then->origin.kernel,
                                                    then->origin.call,
                                                    then->origin.function,
                                                    then->origin.stack,
                                                    shape[0],
                                                    shape[1],
                                                    shape[2],
                                                    shape[3],
                                                    shape[4],
                                                    shape[5],
                                                    shape[6]};
}

void executable_report(const struct executable *executable, uint64_t version, uint64_t queue) {
    enum { HAS_FINISHED = 1, IS_HELD_UP = 2, HOLDS_UP = 4 };
    static struct event_graph_progress_candidates rows[MOST_CANDIDATES];
    const struct outline *outline = &executable->outline;
    struct event_graph_progress report = {queue, executable->words != NULL, outline->count,
                                          .candidates = rows};
    uint8_t *states;
    if (!TAKE(states, outline->count))
        return;
    for (size_t i = outline->count; i-- > 0;) {
        const struct node *node = &outline->nodes[i];
        if (executable->words && node->is_marked && !states[i])
            states[i] = word_of(executable, node->chain) > i ? HAS_FINISHED : HOLDS_UP;
        FOR_EACH_DEPENDENCY (dependency, outline, node)
            states[*dependency] |= states[i] & HAS_FINISHED;
    }
    for (size_t i = 0; i < outline->count; i++) {
        const struct node *node = &outline->nodes[i];
        FOR_EACH_DEPENDENCY (dependency, outline, node)
            if (states[*dependency] & (IS_HELD_UP | HOLDS_UP))
                states[i] |= IS_HELD_UP;
        report.finished_count += states[i] & HAS_FINISHED;
        if (states[i] & (HAS_FINISHED | IS_HELD_UP) || node->type == NODE_EMPTY ||
            node->type == NODE_RECORD)
            continue;
        if (report.candidate_count++ < MOST_CANDIDATES)
            rows[report.candidates_count++] = row_of(node, version);
    }
    catalog_write(parts_of_event_graph_progress(&report));
    GIVE_BACK(states, outline->count);
}

void executables_forget(void) {
    memset(&executables, 0, sizeof executables);
}
