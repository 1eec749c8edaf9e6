#include "shim/progress/marks.h"

#include "shim/progress/cuda.h"

#include <sys/param.h>

enum {
    SPACING = 16,
    // A mark costs the GPU as much as a tiny kernel, so a graph of nothing else gets the spacing.
    MOST_USERS_KERNELS = 256,
    MOST_CHAINS = 255, // the last mark clears all their words, and one node holds no more writes
};

// A path through the graph. Its marks run in order, so that they can share a word.
struct step {
    uint32_t path, unmarked; // how many nodes in a row have no mark, up to this one
    bool is_continued;
    uint32_t chain; // of the path that begins here, from 1; zero until it has a mark
};

static void mark_around_users(struct outline *outline) {
    size_t count = 0;
    for (size_t i = 0; i < outline->count; i++)
        count += outline->nodes[i].origin.is_users;
    for (size_t i = 0; i < outline->count && count <= MOST_USERS_KERNELS; i++) {
        struct node *node = &outline->nodes[i];
        if (!node->origin.is_users)
            continue;
        node->is_marked = true;
        FOR_EACH_DEPENDENCY (dependency, outline, node)
            outline->nodes[*dependency].is_marked = true;
    }
}

size_t marks_choose(struct outline *outline) {
    struct step *steps;
    size_t ends = 0;
    uint32_t chains = 0;
    if (outline->is_frozen || !cuda.add_memory_node || !TAKE(steps, outline->count))
        return 0;
    mark_around_users(outline);
    for (size_t i = 0; i < outline->count; i++)
        ends += !outline->nodes[i].dependent_count;
    for (uint32_t i = 0; i < outline->count; i++) {
        struct node *node = &outline->nodes[i];
        struct step *step = &steps[i];
        step->path = i;
        FOR_EACH_DEPENDENCY (dependency, outline, node) {
            struct step *before = &steps[*dependency];
            step->unmarked = MAX(step->unmarked, before->unmarked);
            if (step->path == i && !before->is_continued) {
                before->is_continued = true;
                step->path = before->path;
            }
        }
        uint32_t *chain = &steps[step->path].chain;
        // A mark would end an overlap, and the end of the whole graph needs none.
        node->is_marked = (++step->unmarked >= SPACING || node->is_marked) &&
                          !node->is_overlapped && (node->dependent_count || ends > 1) &&
                          (*chain || chains < MOST_CHAINS);
        if (node->is_marked) {
            *chain = *chain ? *chain : ++chains;
            node->chain = *chain - 1;
            step->unmarked = 0;
        }
    }
    GIVE_BACK(steps, outline->count);
    return chains;
}

static struct memory_operation write_of(const struct context *context, const uint32_t *word,
                                        uint64_t value) {
    enum { WRITE_32_BITS = 2 };
    return (struct memory_operation){
        WRITE_32_BITS, (uintptr_t)word + context->device_offset, value, {0}};
}

static bool add_writes(void **mark, void *graph, void *const *dependencies, size_t count,
                       struct memory_node writes) {
    if (cuda.add_memory_node(mark, graph, dependencies, count, &writes))
        *mark = NULL;
    return *mark;
}

// Clears the words for the next launch.
static bool add_last(struct added_marks *added, const struct outline *outline,
                     const struct context *context, const uint32_t *words, size_t word_count) {
    void **ends = NULL;
    struct memory_operation *writes = NULL;
    size_t count = 0;
    bool is_added = TAKE(ends, outline->count) && TAKE(writes, word_count);
    for (size_t i = 0; is_added && i < outline->count; i++)
        if (!outline->nodes[i].dependent_count)
            ends[count++] = added->after[i] ? added->after[i] : outline->nodes[i].origin.node;
    for (size_t i = 0; is_added && i < word_count; i++)
        writes[i] = write_of(context, &words[i], 0);
    is_added = is_added &&
               add_writes(&added->after[outline->count], added->graph, ends, count,
                          (struct memory_node){context->handle, (unsigned)word_count, writes, 0});
    GIVE_BACK(ends, outline->count);
    GIVE_BACK(writes, word_count);
    return is_added;
}

// CUDA runs a plain chain much faster than one with an edge beside it. Any other edge stays, since
// updates go by the order of a node's dependencies.
static const struct node *cut_from(const struct added_marks *added, const struct outline *outline,
                                   const struct node *node) {
    if (node->dependency_count != 1)
        return NULL;
    uint32_t before = outline->dependencies[node->first_dependency];
    return added->after[before] && outline->nodes[before].dependent_count == 1
               ? &outline->nodes[before]
               : NULL;
}

bool marks_add(struct added_marks *added, void *graph, const struct outline *outline,
               const struct context *context, const uint32_t *words, size_t word_count) {
    *added = (struct added_marks){.graph = graph};
    bool is_added = TAKE(added->after, outline->count + 1);
    for (size_t i = 0; is_added && i < outline->count; i++) {
        const struct node *node = &outline->nodes[i];
        struct memory_operation write = write_of(context, &words[node->chain], i + 1);
        FOR_EACH_DEPENDENCY (dependency, outline, node)
            if (is_added && added->after[*dependency])
                is_added =
                    !cuda.add_edges(graph, &added->after[*dependency], &node->origin.node, 1);
        const struct node *before = cut_from(added, outline, node);
        if (is_added && before)
            is_added = !cuda.remove_edges(graph, &before->origin.node, &node->origin.node, 1);
        added->rewired += is_added;
        if (is_added && node->is_marked)
            is_added = add_writes(&added->after[i], graph, &node->origin.node, 1,
                                  (struct memory_node){context->handle, 1, &write, 0});
    }
    is_added = is_added && add_last(added, outline, context, words, word_count);
    if (!is_added)
        marks_remove(added, outline);
    return is_added;
}

void *marks_hide(const struct added_marks *added, const struct outline *outline, void *node) {
    for (size_t i = 0; node && added->after && i <= outline->count; i++)
        if (added->after[i] == node)
            return i < outline->count ? outline->nodes[i].origin.node : NULL;
    return node;
}

void marks_remove(struct added_marks *added, const struct outline *outline) {
    for (size_t i = 0; added->after && i < added->rewired; i++) {
        const struct node *before = cut_from(added, outline, &outline->nodes[i]);
        if (before)
            cuda.add_edges(added->graph, &before->origin.node, &outline->nodes[i].origin.node, 1);
    }
    for (size_t i = outline->count + 1; added->after && i-- > 0;)
        if (added->after[i])
            cuda.destroy_node(added->after[i]);
    GIVE_BACK(added->after, outline->count + 1);
    added->after = NULL;
}
