// A flame graph of the blocks that were alive when the pools were fullest. Callers are on top.

#include "analyzers/output/report/report.h"

enum { LEAST_SHARE = 300, MOST_BOXES = 1500, MOST_LETTERS = 100 };

struct box {
    const char *name;
    uint64_t bytes;
    bool is_own;
    GPtrArray *callees;
    GHashTable *by_name;
};

static void free_box(void *data) {
    struct box *box = data;
    g_ptr_array_unref(box->callees);
    g_hash_table_unref(box->by_name);
    g_free(box);
}

static struct box *box_new(const char *name) {
    struct box box = {.name = name,
                      .callees = g_ptr_array_new_with_free_func(free_box),
                      .by_name = g_hash_table_new(g_str_hash, g_str_equal)};
    return g_memdup2(&box, sizeof box);
}

static struct box *add_callee(struct box *caller, const char *name, uint64_t bytes) {
    struct box *box = g_hash_table_lookup(caller->by_name, name);
    if (!box) {
        g_hash_table_insert(caller->by_name, (void *)name, box = box_new(name));
        g_ptr_array_add(caller->callees, box);
    }
    box->bytes += bytes;
    return box;
}

static void add_holder(struct box *box, const struct holder *holder) {
    const struct process *process = holder->site.track->process;
    g_autoptr(GArray) frames = stack_frames(process, holder->site.stack);
    struct place place = place_of(process, holder->site.stack, NULL);
    bool has_python = frames->len && !g_array_index(frames, struct frame, 0).address;
    box->bytes += holder->bytes;
    for (unsigned i = frames->len; i-- > 0;) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        const char *name = frame_text(frame, false);
        bool is_own = g_strcmp0(name, place.line) == 0;
        if (!is_own && ((has_python && frame->address) || frame_only_passes_on(frame)))
            continue;
        box = add_callee(box, name, holder->bytes);
        box->is_own |= is_own;
    }
    if (place.backward_node)
        add_callee(box, place.backward_node, holder->bytes);
}

static int compare_boxes(const void *first, const void *second) {
    return COMPARE((*(struct box *const *)second)->bytes, (*(struct box *const *)first)->bytes);
}

static void write_box(FILE *out, struct box *box, uint64_t callers_bytes, uint64_t least,
                      unsigned *left) {
    const char *label =
        html_text(text_format("%s: %s", text_bytes(box->bytes), box->name), MOST_LETTERS);
    fprintf(out,
            "<div style=\"width:%.2f%%\"><span%s title=\"%s\">%s</span><div class=\"callees\">",
            100.0 * (double)box->bytes / (double)callers_bytes, box->is_own ? " class=\"own\"" : "",
            label, label);
    g_ptr_array_sort(box->callees, compare_boxes);
    FOR_EACH (struct box, callee, box->callees)
        if (callee->bytes > least && *left) {
            --*left;
            write_box(out, callee, box->bytes, least, left);
        }
    fputs("</div></div>", out);
}

void flames_write(FILE *out, const struct state *state) {
    g_autoptr(GArray) holders = holders_at_peak(&state->memory.holders, PEAK_OF_BLOCKS);
    struct box *root = box_new("all tensors");
    for (unsigned i = 0; i < holders->len; i++)
        if (g_array_index(holders, struct holder, i).kind == MEMORY_BLOCK)
            add_holder(root, &g_array_index(holders, struct holder, i));
    if (root->bytes) {
        fputs("<section id=\"peak\"><h2>Tensors at their peak <small>by where they were made; your "
              "own "
              "lines are coloured</small></h2>\n<div id=\"flames\">",
              out);
        write_box(out, root, root->bytes, root->bytes / LEAST_SHARE, &(unsigned){MOST_BOXES});
        fputs("</div></section>\n", out);
    }
    free_box(root);
}
