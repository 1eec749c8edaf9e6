#include "analyzers/machine/facts.h"
#include "analyzers/model/kernels.h"
#include "analyzers/output/setting.h"
#include "analyzers/output/views.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"
#include "tracer/read/cursor.h"
#include "tracer/read/work.h"
#include "tracer/read/workers.h"

enum { MOST_FUNCTIONS = 40, MOST_KERNELS = 20, MOST_PROCESSES = 20 };

struct tally {
    uint64_t calls, errors;
    int64_t ns, gpu_ns;
};

struct process_tally {
    struct tally functions[MAX_FUNCTIONS];
    struct kernels kernels;
    struct index launches; // struct tally, by kernel
    uint64_t graph_launches;
    GArray *work;
};

static void free_tally(void *data) {
    struct process_tally *tally = data;
    kernels_clear(&tally->kernels);
    g_hash_table_unref(tally->launches.all);
    g_array_unref(tally->work);
    g_free(tally);
}

static void count(struct tally *tally, const struct call *call) {
    tally->calls++;
    tally->errors += call->status && call_failed(call);
    tally->ns += call_end_ns(call) - call_time_ns(call);
}

// Every launch reaches the driver once, so only the driver's calls are counted as launches.
static void count_driver_call(struct process_tally *tally, const struct call *call) {
    if (call_has_clause(call, CLAUSE_NAMES))
        kernels_follow(&tally->kernels, call);
    FOR_PART (clause, call, PART_EFFECTS) {
        tally->graph_launches += clause->kind == CLAUSE_LAUNCHES_GRAPH && call_succeeded(call);
        if (clause->kind != CLAUSE_LAUNCHES)
            continue;
        const struct kernel *kernel =
            kernels_of_launch(&tally->kernels, call, operand_word(NULL, call, clause, 0));
        struct tally *launches = index_find(&tally->launches, (uintptr_t)kernel);
        if (!launches)
            index_set(&tally->launches, (uintptr_t)kernel, launches = g_new0(struct tally, 1));
        count(launches, call);
    }
}

static void count_process(void *process, void *tallies) {
    struct process_tally *tally = g_hash_table_lookup(tallies, process);
    if (!tally)
        return;
    tally->work = work_read(process);
    struct cursor *cursor = cursor_new(((struct process *)process)->call_tracks, ORDER_OF_ENTRY);
    for (const struct call *root; (root = cursor_next(cursor));) {
        FOR_EACH_CALL (call, root) {
            count(&tally->functions[call->index], call);
            if (call->function->library == API_DRIVER && call->function->flags & FUNCTION_INNER)
                count_driver_call(tally, call);
            const struct work *work;
            for (uint64_t at = 0;
                 tally->work->len && (work = work_of_call(tally->work, call, &at));)
                tally->functions[root->index].gpu_ns += work->duration_ns;
        }
    }
    cursor_free(cursor);
}

static GHashTable *count_calls(struct trace *trace) {
    GHashTable *tallies = g_hash_table_new_full(NULL, NULL, NULL, free_tally);
    FOR_EACH (struct process, process, trace->processes) {
        if (!process->call_tracks->len)
            continue;
        struct process_tally *tally = g_new0(struct process_tally, 1);
        kernels_init(&tally->kernels);
        index_init(&tally->launches, g_free);
        g_hash_table_insert(tallies, process, tally);
    }
    workers_share(trace->processes, count_process, tallies);
    return tallies;
}

static void add_functions(json_t *summary, json_t *index, const struct process *process,
                          const struct process_tally *tally) {
    const struct api *api = process->description->api;
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++) {
        struct tally recorded = tally ? tally->functions[i] : (struct tally){0};
        uint64_t counted = process->counted ? process->counted[i] : 0;
        if (!recorded.calls && !counted)
            continue;
        json_t *row = table_row(json_object_get(summary, "functions"), index,
                                api_string(api, api_function(api, i)->name));
        json_object_set_new(row, "library",
                            json_string(api_library(api_function(api, i)->library)->name));
        table_add(row, "calls", recorded.calls + counted);
        table_add(row, "time_ns", (uint64_t)recorded.ns);
        if (recorded.gpu_ns)
            table_add(row, "gpu_time_ns", (uint64_t)recorded.gpu_ns);
        json_t *totals[] = {row, summary};
        for (size_t at = 0; at < G_N_ELEMENTS(totals); at++) {
            table_add(totals[at], "recorded", recorded.calls);
            table_add(totals[at], "counted", counted);
            table_add(totals[at], "errors", recorded.errors);
        }
    }
}

static void add_kernels(json_t *summary, json_t *index, const struct process_tally *tally) {
    GHashTableIter each;
    const struct kernel *kernel;
    const struct tally *launches;
    table_add(summary, "graph_launches", tally->graph_launches);
    g_hash_table_iter_init(&each, tally->launches.all);
    while (g_hash_table_iter_next(&each, (void **)&kernel, (void **)&launches)) {
        json_t *row = table_row(json_object_get(summary, "kernels"), index,
                                kernel->name ? text_demangled(kernel->name, false) : "(no name)");
        table_add(row, "launches", launches->calls - launches->errors);
        table_add(row, "errors", launches->errors);
        table_add(row, "time_ns", (uint64_t)launches->ns);
        table_add(summary, "launches", launches->calls - launches->errors);
    }
}

static void add_work(json_t *summary, json_t *index, const struct process *process,
                     const GArray *all) {
    g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < all->len; i++) {
        const struct work *work = &g_array_index(all, struct work, i);
        const char *name = work_name(process, work);
        if (!g_hash_table_contains(rows, name))
            g_hash_table_insert(rows, (void *)name,
                                table_row(json_object_get(summary, "gpu_work"), index,
                                          text_demangled(name, false)));
        table_add(g_hash_table_lookup(rows, name), "count", 1);
        table_add(g_hash_table_lookup(rows, name), "time_ns", (uint64_t)work->duration_ns);
    }
    table_add(summary, "gpu_records", all->len);
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_WORK_DROPPED)
            table_add(summary, "gpu_records_dropped", read_event_work_dropped(event).count);
}

static void add_process(json_t *summary, json_t *unrecorded, const struct process *process) {
    json_array_append_new(
        json_object_get(summary, "processes"),
        json_pack("{si so so* so so so}", "pid", process->pid, "host", json_text(process->host),
                  "rank", process->rank >= 0 ? json_integer(process->rank) : NULL, "name",
                  json_text(text_process(process)), "command", json_text(command_text(process)),
                  "end", json_text(ending_text(process))));
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_UNRECORDED)
            json_object_set_new(
                table_row(json_object_get(summary, "unrecorded"), unrecorded,
                          read_event_unrecorded(event).function),
                "library",
                json_string(api_library((uint8_t)read_event_unrecorded(event).library)->name));
}

// A wrapper such as env leaves a record with no end, and what it became may leave none at all.
static bool is_worth_listing(const struct process *process) {
    return process->description ||
           (!process->was_replaced &&
            (process->status >= 0 || process->is_running || !process->reached_main));
}

json_t *summary_gather(struct trace *trace) {
    json_t *summary =
        json_pack("{si si si si si si s[] s[] s[] s[] s[] s[] s[] si si}", "recorded", 0, "counted",
                  0, "removed", 0, "errors", 0, "launches", 0, "graph_launches", 0, "unrecorded",
                  "lost", "remarks", "processes", "functions", "kernels", "gpu_work", "gpu_records",
                  0, "gpu_records_dropped", 0);
    json_auto_t *functions = json_object();
    json_auto_t *kernels = json_object();
    json_auto_t *unrecorded = json_object();
    json_auto_t *work = json_object();
    g_autoptr(GHashTable) tallies = count_calls(trace);
    FOR_EACH (const struct process, process, trace->processes) {
        const struct process_tally *tally = g_hash_table_lookup(tallies, process);
        if (is_worth_listing(process))
            add_process(summary, unrecorded, process);
        table_add(summary, "removed", process->removed_calls);
        if (process->description)
            add_functions(summary, functions, process, tally);
        if (tally)
            add_kernels(summary, kernels, tally);
        if (tally && process->work_track)
            add_work(summary, work, process, tally->work);
    }
    FOR_EACH (const char, remark, trace->remarks)
        json_array_append_new(json_object_get(summary, "remarks"), json_text(remark));
    FOR_EACH (const char, problem, trace->problems)
        json_array_append_new(json_object_get(summary, "lost"), json_text(problem));
    table_sort(json_object_get(summary, "functions"), "time_ns");
    table_sort(json_object_get(summary, "kernels"), "launches");
    table_sort(json_object_get(summary, "gpu_work"), "time_ns");
    return summary;
}

void summary_print(const json_t *summary) {
    static const struct column processes[] = {{"name", "process", CELL_TEXT},
                                              {"end", "end", CELL_TEXT},
                                              {"command", "command", CELL_TEXT},
                                              {0}};
    static const struct column functions[] = {
        {"recorded", "recorded", CELL_COUNT}, {"counted", "counted", CELL_COUNT},
        {"errors", "errors", CELL_COUNT},     {"time_ns", "time", CELL_TIME},
        {"name", "function", CELL_TEXT},      {0}};
    static const struct column kernels[] = {{"launches", "launches", CELL_COUNT},
                                            {"errors", "errors", CELL_COUNT},
                                            {"time_ns", "time to launch", CELL_TIME},
                                            {"name", "kernel", CELL_TEXT},
                                            {0}};
    static const struct column work[] = {{"count", "runs", CELL_COUNT},
                                         {"time_ns", "time on the GPU", CELL_TIME},
                                         {"name", "kernel or copy", CELL_TEXT},
                                         {0}};
    static const struct column unrecorded[] = {
        {"library", "library", CELL_TEXT},
        {"name", "called, and unrecorded because this cutrace does not know it", CELL_TEXT},
        {0}};
    static const struct {
        const char *key;
        const struct column *columns;
        size_t most;
    } tables[] = {{"processes", processes, MOST_PROCESSES},
                  {"functions", functions, MOST_FUNCTIONS},
                  {"kernels", kernels, MOST_KERNELS},
                  {"gpu_work", work, MOST_KERNELS},
                  {"unrecorded", unrecorded, SIZE_MAX}};
    printf("%s recorded (%s failed), %s only counted, %s; %s, %s\n",
           text_plural((uint64_t)member_number(summary, "recorded"), "call"),
           text_count(member_number(summary, "errors")),
           text_count(member_number(summary, "counted")),
           json_array_size(json_object_get(summary, "lost")) ? "some lost" : "none lost",
           text_plural((uint64_t)member_number(summary, "launches"), "kernel launch"),
           text_plural((uint64_t)member_number(summary, "graph_launches"), "graph launch"));
    for (size_t i = 0; i < json_array_size(json_object_get(summary, "remarks")); i++)
        puts(text_safe(json_string_value(json_array_get(json_object_get(summary, "remarks"), i))));
    if (member_number(summary, "gpu_records") + member_number(summary, "gpu_records_dropped"))
        printf("%s of work timed on the GPU; CUPTI dropped %s\n",
               text_plural((uint64_t)member_number(summary, "gpu_records"), "piece"),
               text_count(member_number(summary, "gpu_records_dropped")));
    if (member_number(summary, "removed"))
        printf("%s removed to stay within --max-size, and not counted here\n",
               text_plural((uint64_t)member_number(summary, "removed"), "older call"));
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (json_array_size(json_object_get(summary, tables[i].key)))
            putchar('\n');
        table_print(json_object_get(summary, tables[i].key), tables[i].columns, tables[i].most);
    }
}
