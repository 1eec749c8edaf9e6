#include "shim/progress/marks.h"

#include "shim/progress/cuda.h"

#include <sys/param.h>

enum { SPACING = 16, MOST_CHAINS = 256 };

// A path through the graph. Its marks run in order, so that they can share a word.
struct step {
    uint32_t path, unmarked; // how many nodes in a row have no mark, up to this one
    bool is_continued;
    uint32_t chain; // of the path that begins here, from 1; zero until it has a mark
};

static void mark_around_users(struct outline *outline) {
    for (size_t i = 0; i < outline->count; i++) {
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
    if (outline->is_frozen || !TAKE(steps, outline->count))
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

// It is a kernel, since the other kinds of node that can write a word fill CUDA's queue far sooner.
static bool add_mark(void **mark, void *graph, void *const *dependencies, size_t dependency_count,
                     const struct context *context, const uint32_t *words, size_t count,
                     size_t value) {
    void *arguments[] = {&(uint64_t){(uintptr_t)words + context->device_offset},
                         &(uint32_t){(uint32_t)count}, &(uint32_t){(uint32_t)value}};
    struct kernel_node parameters = {context->mark, {1, 1, 1, 1, 1, 1, 0}, .parameters = arguments};
    if (cuda.add_kernel_node(mark, graph, dependencies, dependency_count, &parameters))
        *mark = NULL;
    return *mark;
}

// Clears the words for the next launch.
static bool add_last(struct added_marks *added, const struct outline *outline,
                     const struct context *context, const uint32_t *words, size_t word_count) {
    void **ends;
    size_t count = 0;
    if (!TAKE(ends, outline->count))
        return false;
    for (size_t i = 0; i < outline->count; i++)
        if (!outline->nodes[i].dependent_count)
            ends[count++] = added->after[i] ? added->after[i] : outline->nodes[i].origin.node;
    bool is_added = add_mark(&added->after[outline->count], added->graph, ends, count, context,
                             words, word_count, 0);
    GIVE_BACK(ends, outline->count);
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

        FOR_EACH_DEPENDENCY (dependency, outline, node)
            if (is_added && added->after[*dependency])
                is_added =
                    !cuda.add_edges(graph, &added->after[*dependency], &node->origin.node, 1);
        const struct node *before = cut_from(added, outline, node);
        if (is_added && before)
            is_added = !cuda.remove_edges(graph, &before->origin.node, &node->origin.node, 1);
        added->rewired += is_added;
        if (is_added && node->is_marked)
            is_added = add_mark(&added->after[i], graph, &node->origin.node, 1, context,
                                &words[node->chain], 1, i + 1);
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
