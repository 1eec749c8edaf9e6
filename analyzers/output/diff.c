#include "analyzers/output/divergence.h"
#include "analyzers/output/setting.h"
#include "analyzers/rules/lines.h"
#include "analyzers/text/text.h"
#include "tracer/format/incident.h"

#include <stdio.h>

enum {
    MOST_CALL_LETTERS = 600,
    MOST_COUNTS = 10,
    MOST_LINES = 3,
    NOTICEABLE_BYTES = 16 << 20,
    NOTICEABLE_SHARE = 20
};

static void add_difference(json_t *differences, const char *topic, const char *name, json_t *good,
                           json_t *bad) {
    if (!json_equal(good, bad))
        json_array_append_new(differences, json_pack("{ss ss sO? sO?}", "topic", topic, "name",
                                                     name, "good", good, "bad", bad));
}

static void add_unread(json_t *not_compared, const char *side, const struct trace *trace) {
    bool is_thinned = false;
    bool has_untraced = false;
    bool is_running = trace->survivors->len;
    FOR_EACH (const struct process, process, trace->processes) {
        is_thinned |= process->removed_calls > 0;
        is_running |= process->is_running;
    }
    FOR_EACH (const struct incident, incident, trace->incidents)
        has_untraced |= incident->kind == INCIDENT_UNTRACED;
    const char *parts[] = {trace->problems->len ? "what is missing from its trace" : NULL,
                           is_thinned ? "the calls that --max-size removed" : NULL,
                           has_untraced ? "the programs that were not traced" : NULL,
                           is_running ? "what it has yet to do" : NULL};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        if (parts[i])
            json_array_append_new(not_compared, json_sprintf("the %s run: %s", side, parts[i]));
}

static uint64_t highest_peak(const struct model *model) {
    uint64_t peak = 0;
    FOR_EACH_VALUE (const struct state, state, model->states)
        peak = MAX(peak, memory_peak_bytes(&state->memory));
    return peak;
}

// When threads free and allocate, a peak moves a little from run to run.
static void compare_bytes(json_t *differences, const char *name, uint64_t good, uint64_t bad) {
    uint64_t lower = MIN(good, bad);
    json_auto_t *before = json_string(text_bytes(good));
    json_auto_t *after = json_string(text_bytes(bad));
    if (MAX(good, bad) - lower > MAX(NOTICEABLE_BYTES, lower / NOTICEABLE_SHARE))
        add_difference(differences, "memory", name, before, after);
}

static bool has_blocks(const struct model *model) {
    FOR_EACH_VALUE (const struct state, state, model->states)
        if (state->memory.holders.peaks[PEAK_OF_BLOCKS].bytes)
            return true;
    return false;
}

static bool is_block(const struct holder *holder, const void *unused) {
    (void)unused;
    return holder->kind == MEMORY_BLOCK;
}

// Adds to each line's row what it held when its process's pools were fullest.
static void add_lines(json_t *rows, json_t *index, const struct model *model, const char *side) {
    FOR_EACH (const struct process, process, model->trace->processes) {
        g_autoptr(GArray) holders =
            holders_at_peak(&model_state(model, process)->memory.holders, PEAK_OF_BLOCKS);
        g_autoptr(GPtrArray) lines = lines_of(holders, is_block, NULL, 0);
        FOR_EACH (const struct line, line, lines)
            table_add(table_row(rows, index, line->place), side, line->bytes);
    }
}

static void compare_lines(json_t *differences, const struct model *good, const struct model *bad) {
    json_auto_t *rows = json_array();
    json_auto_t *index = json_object();
    if (!has_blocks(good) || !has_blocks(bad))
        return;
    add_lines(rows, index, good, "good");
    add_lines(rows, index, bad, "bad");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        table_add(row, "change",
                  (uint64_t)llabs(member_number(row, "bad") - member_number(row, "good")));
    }
    table_sort(rows, "change");
    for (size_t i = 0; i < MIN(json_array_size(rows), MOST_LINES); i++) {
        const json_t *row = json_array_get(rows, i);
        compare_bytes(differences,
                      text_format("tensors made at %s, at the peak", member_text(row, "name")),
                      (uint64_t)member_number(row, "good"), (uint64_t)member_number(row, "bad"));
    }
}

json_t *diff_gather(const struct model *good, const struct model *bad) {
    json_auto_t *good_setting = setting_of(good);
    json_auto_t *bad_setting = setting_of(bad);
    json_t *differences = json_array();
    json_t *not_compared = json_array();
    const char *topic;
    json_t *good_facts;
    json_object_foreach (good_setting, topic, good_facts) {
        json_t *bad_facts = json_object_get(bad_setting, topic);
        const char *name;
        json_t *value;
        json_object_foreach (good_facts, name, value) {
            add_difference(differences, topic, name, value, json_object_get(bad_facts, name));
            if (json_equal(value, json_object_get(bad_facts, name)) &&
                is_partly_hidden(json_string_value(value)))
                json_array_append_new(
                    not_compared,
                    json_sprintf("%s: %s, which is masked or cut short in part", topic, name));
        }
        json_object_foreach (bad_facts, name, value) {
            if (!json_object_get(good_facts, name))
                add_difference(differences, topic, name, NULL, value);
        }
    }
    compare_bytes(differences, "peak", highest_peak(good), highest_peak(bad));
    compare_lines(differences, good, bad);
    struct divergence divergence = divergence_of(good->trace, bad->trace, not_compared);
    add_unread(not_compared, "good", good->trace);
    add_unread(not_compared, "bad", bad->trace);
    return json_pack("{so sI sI so? so so}", "differences", differences, "good_peak_bytes",
                     (json_int_t)highest_peak(good), "bad_peak_bytes",
                     (json_int_t)highest_peak(bad), "first_call", divergence.first_call,
                     "call_counts", divergence.call_counts, "not_compared", not_compared);
}

static void print_call(const json_t *divergence, const char *side) {
    const json_t *call = json_object_get(divergence, side);
    const char *place = member_text(call, "place");
    const char *kernel = member_text(call, "kernel");
    const char *text = member_text(call, "text");
    const char *end = g_strrstr(text, ") = ") ? g_strrstr(text, ") = ") : text + strlen(text);
    if (json_is_null(call))
        printf("  %-5s has no such call\n", side);
    else
        printf("  %-5s %s%s\n        call %s%s%s%s%s\n", side,
               text_shortened(text_format("%.*s", (int)(end - text), text), MOST_CALL_LETTERS), end,
               member_text(call, "id"), *kernel ? ", of " : "", kernel, *place ? ", at " : "",
               place);
}

// For a library that has only moved, the parts of its two paths that differ; otherwise NULL.
static const char *move_of(const json_t *row) {
    const char *good = member_text(row, "good");
    const char *bad = member_text(row, "bad");
    size_t good_end = strlen(good);
    size_t bad_end = strlen(bad);
    size_t version = strcspn(good, ",");
    if (strcmp(member_text(row, "topic"), "libraries") != 0 || !good[version] ||
        strncmp(good, bad, version + 1) != 0)
        return NULL;
    while (good_end > version && bad_end > version && good[good_end - 1] == bad[bad_end - 1])
        good_end--, bad_end--;
    return text_format("%.*s\n%.*s", (int)(good_end - version), good + version,
                       (int)(bad_end - version), bad + version);
}

static void print_divergence(const json_t *divergence, const char *gap) {
    const json_t *names = json_object_get(divergence, "differing");
    printf("%sThe first call that differs", gap);
    for (size_t i = 0; i < json_array_size(names); i++)
        printf("%s %s", i ? "," : ", in", json_string_value(json_array_get(names, i)));
    puts(":");
    print_call(divergence, "good");
    print_call(divergence, "bad");
}

static void print_counts(const json_t *counts, const char *gap) {
    static const struct column columns[] = {{"good", "good", CELL_COUNT},
                                            {"bad", "bad", CELL_COUNT},
                                            {"name", "function", CELL_TEXT},
                                            {0}};
    printf("%sThe same calls were made, but not equally often:\n", gap);
    table_print(counts, columns, MOST_COUNTS);
}

void diff_print(const json_t *diff) {
    const json_t *differences = json_object_get(diff, "differences");
    const json_t *divergence = json_object_get(diff, "first_call");
    for (size_t i = 0; i < json_array_size(differences); i++) {
        const json_t *row = json_array_get(differences, i);
        printf("%s: %s\n", member_text(row, "topic"), member_text(row, "name"));
        for (const char *const *side = (const char *const[]){"good", "bad", NULL}; *side; side++)
            printf("  %-5s %s\n", *side,
                   json_is_null(json_object_get(row, *side)) ? "(none)" : member_text(row, *side));
        size_t first = i;
        while (move_of(row) &&
               g_strcmp0(move_of(row), move_of(json_array_get(differences, i + 1))) == 0)
            i++;
        if (i > first)
            printf("  and %zu more with the same change of folder and none of version\n",
                   i - first);
    }
    const json_t *counts = json_object_get(diff, "call_counts");
    const json_t *not_compared = json_object_get(diff, "not_compared");
    const char *gap = json_array_size(differences) ? "\n" : "";
    if (!json_is_null(divergence))
        print_divergence(divergence, gap);
    else if (json_array_size(counts))
        print_counts(counts, gap);
    else if (json_array_size(not_compared))
        printf("%s agree in what could be compared.\n", *gap ? "\nThe calls" : "The runs");
    else
        puts(*gap ? "\nNo call differs." : "No difference.");
    for (size_t i = 0; i < json_array_size(not_compared); i++)
        printf("%s  %s\n", i ? "" : "\nCould not be compared:\n",
               text_safe(json_string_value(json_array_get(not_compared, i))));
}
