#include "analyzers/output/findings.h"
#include "analyzers/output/report/report.h"
#include "analyzers/rules/frameworks.h"

enum { WIDTH = 960, HEIGHT = 260, LEFT = 78, RIGHT = 12, TOP = 24, BOTTOM = 26 };
enum { MOST_LAYERS = 7, GRID_LINES = 4, MOST_LETTERS = 120 };

// What one owner, or one of the program's own lines, held.
struct layer {
    const char *name;
    uint64_t highest;
    uint64_t *bytes; // at each sample
    bool is_unused;
};

static void free_layer(void *layer) {
    g_free(((struct layer *)layer)->bytes);
    g_free(layer);
}

static int compare_layers(const void *first, const void *second) {
    const struct layer *a = *(struct layer *const *)first;
    const struct layer *b = *(struct layer *const *)second;
    return a->highest != b->highest ? COMPARE(b->highest, a->highest) : strcmp(a->name, b->name);
}

// A pool's or a library's call sites mean little one by one.
static const char *layer_name(const struct holder *holder) {
    const struct process *process = holder->site.track->process;
    const char *place = stack_place(process, holder->site.stack, NULL);
    if (holder->kind == MEMORY_BLOCK && place)
        return place;
    return place && function_is_core(holder->site.function) &&
                   !framework_of_stack(process, holder->site.stack)
               ? text_format("%s at %s", mark_name(&holder->site), place)
               : holder_owner(holder);
}

// What a pool holds beyond its blocks comes last, however much it is.
static void add_unused(GPtrArray *layers, const GArray *samples) {
    struct layer unused = {"free inside pools", 0, g_new0(uint64_t, samples->len), true};
    for (unsigned at = 0; at < samples->len; at++) {
        uint64_t rest = g_array_index(samples, struct sample, at).bytes;
        FOR_EACH (const struct layer, layer, layers)
            rest -= MIN(rest, layer->bytes[at]);
        unused.bytes[at] = rest;
        unused.highest = MAX(unused.highest, rest);
    }
    if (unused.highest)
        g_ptr_array_add(layers, g_memdup2(&unused, sizeof unused));
    else
        g_free(unused.bytes);
}

static const char *class_of(const GPtrArray *layers, guint index) {
    return ((struct layer *)layers->pdata[index])->is_unused ? "layer-free"
                                                             : text_format("layer%u", index);
}

static GPtrArray *layers_of(const GArray *samples) {
    GPtrArray *layers = g_ptr_array_new_with_free_func(free_layer);
    g_autoptr(GHashTable) by_name = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) by_holder = g_hash_table_new(NULL, NULL);
    for (unsigned at = 0; at < samples->len; at++) {
        const GArray *shares = g_array_index(samples, struct sample, at).shares;
        for (unsigned i = 0; i < shares->len; i++) {
            const struct share *share = &g_array_index(shares, struct share, i);
            if (share->holder->pool && share->holder->kind != MEMORY_BLOCK)
                continue;
            struct layer *layer = g_hash_table_lookup(by_holder, share->holder);
            const char *name = layer ? NULL : layer_name(share->holder);
            if (!layer && !(layer = g_hash_table_lookup(by_name, name))) {
                layer = g_memdup2(&(struct layer){name, 0, g_new0(uint64_t, samples->len), false},
                                  sizeof *layer);
                g_hash_table_insert(by_name, (void *)name, layer);
                g_ptr_array_add(layers, layer);
            }
            g_hash_table_insert(by_holder, (void *)share->holder, layer);
            layer->bytes[at] += share->bytes;
            layer->highest = MAX(layer->highest, layer->bytes[at]);
        }
    }
    g_ptr_array_sort(layers, compare_layers);
    while (layers->len > MOST_LAYERS) {
        struct layer *rest = layers->pdata[MOST_LAYERS - 1];
        rest->name = "all others";
        for (unsigned at = 0; at < samples->len; at++) {
            rest->bytes[at] += ((struct layer *)layers->pdata[layers->len - 1])->bytes[at];
            rest->highest = MAX(rest->highest, rest->bytes[at]);
        }
        g_ptr_array_remove_index(layers, layers->len - 1);
    }
    add_unused(layers, samples);
    return layers;
}

struct scale {
    int64_t from_ns, to_ns;
    uint64_t bytes;
};

static double x_of(const struct scale *scale, int64_t time_ns) {
    double share =
        (double)(time_ns - scale->from_ns) / (double)MAX(scale->to_ns - scale->from_ns, 1);
    return LEFT + CLAMP(share, 0, 1) * (WIDTH - LEFT - RIGHT);
}

static double y_of(const struct scale *scale, uint64_t bytes) {
    return HEIGHT - BOTTOM - (double)bytes / (double)scale->bytes * (HEIGHT - TOP - BOTTOM);
}

// Each is drawn from the axis up to the sum of it and those below, and those below over it.
static void write_layers(FILE *out, const struct scale *scale, const GArray *samples,
                         const GPtrArray *layers) {
    for (guint top = layers->len; top-- > 0;) {
        fprintf(out, "<path class=\"%s\" d=\"M%d %.1f", class_of(layers, top), LEFT,
                y_of(scale, 0));
        for (unsigned at = 0; at < samples->len; at++) {
            uint64_t bytes = 0;
            for (guint i = 0; i <= top; i++)
                bytes += ((struct layer *)layers->pdata[i])->bytes[at];
            fprintf(out, "H%.2fV%.1f",
                    x_of(scale, g_array_index(samples, struct sample, at).time_ns),
                    y_of(scale, bytes));
        }
        fprintf(out, "H%dV%.1fZ\"/>\n", WIDTH - RIGHT, y_of(scale, 0));
    }
}

void plot_write(FILE *out, const struct timeline *timeline, const struct finding *failure) {
    g_autoptr(GPtrArray) layers = layers_of(timeline->samples);
    int64_t failure_ns = failure ? finding_marked_ns(failure) : timeline->from_ns;
    struct scale scale = {timeline->from_ns, MAX(timeline->to_ns, failure_ns),
                          MAX(timeline_highest(timeline, INT64_MIN, INT64_MAX), 1)};
    // Room for what happened last to be seen.
    scale.to_ns += (scale.to_ns - scale.from_ns) / 50;
    fprintf(out,
            "<svg id=\"plot\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Device memory over "
            "time\" data-from=\"%f\" data-to=\"%f\">\n",
            WIDTH, HEIGHT, (double)scale.from_ns / 1e9, (double)scale.to_ns / 1e9);
    for (int line = 0; line <= GRID_LINES; line++) {
        uint64_t bytes = scale.bytes / GRID_LINES * (uint64_t)line;
        int64_t time_ns = scale.from_ns + (scale.to_ns - scale.from_ns) / GRID_LINES * line;
        fprintf(out,
                "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text x=\"%d\" y=\"%.1f\" "
                "text-anchor=\"end\">%s</text>"
                "<text class=\"time\" x=\"%.1f\" y=\"%d\" text-anchor=\"%s\">%s</text>\n",
                LEFT, y_of(&scale, bytes), WIDTH - RIGHT, LEFT - 8, y_of(&scale, bytes) + 4,
                line ? text_bytes(bytes) : "0", x_of(&scale, time_ns), HEIGHT - 6,
                line == GRID_LINES ? "end"
                : line             ? "middle"
                                   : "start",
                text_duration(time_ns));
    }
    // The script zooms by changing what this inner picture shows.
    fprintf(out,
            "<svg id=\"span\" x=\"%d\" width=\"%d\" height=\"%d\" viewBox=\"%d 0 %d %d\" "
            "preserveAspectRatio=\"none\">\n",
            LEFT, WIDTH - LEFT - RIGHT, HEIGHT, LEFT, WIDTH - LEFT - RIGHT, HEIGHT);
    write_layers(out, &scale, timeline->samples, layers);
    double x = x_of(&scale, failure_ns);
    if (failure)
        fprintf(out, "<path class=\"failure\" d=\"M%.2f 4V%d\"/>", x, HEIGHT - BOTTOM);
    fputs("</svg>\n", out);
    if (failure)
        fprintf(out, "<text class=\"failure\" x=\"%.1f\" y=\"15\" text-anchor=\"%s\">%s</text>\n",
                x + (2 * x > WIDTH ? -6 : 6), 2 * x > WIDTH ? "end" : "start",
                rules[failure->rule].id);
    fputs("</svg>\n<ul class=\"legend\">\n", out);
    for (guint i = 0; i < layers->len; i++) {
        const struct layer *layer = layers->pdata[i];
        fprintf(out, "<li><i class=\"%s\"></i>%s <small>up to %s</small></li>\n",
                class_of(layers, i), html_text(layer->name, MOST_LETTERS),
                text_bytes(layer->highest));
    }
    fputs("</ul>\n<p class=\"where\" id=\"zooming\" hidden>Drag across the plot to zoom in. "
          "Double-click to see it all.</p>\n",
          out);
}
