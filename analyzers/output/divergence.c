#include "analyzers/output/divergence.h"

#include "analyzers/machine/facts.h"
#include "analyzers/machine/place.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"
#include "tracer/api/status.h"
#include "tracer/read/cursor.h"

// Past this many different calls, the rest of a run is not compared.
enum { MOST_DISTINCT = 4 << 20 };

// A top-level call, as it is compared.
struct item {
    const struct call *call;
    const struct kernel *kernel; // that it launched, if it is the program's own
    const char *text;            // all that is compared
    uint64_t function, form;     // hashes of its name, and of all that is compared
};

struct run {
    struct trace *trace;
    GHashTable *forms, *functions; // how often each occurs
    json_t *names;                 // of the functions: whether an argument was partly hidden
    int64_t compared_until_ns;
};

typedef bool visitor(const struct item *item, void *context);

static uint64_t hash_text(uint64_t hash, const char *text, size_t size) {
    for (size_t at = 0; at < size; at += sizeof hash) {
        hash ^= (uint64_t)api_read_integer(text + at, MIN(size - at, sizeof hash), false);
        hash = (hash ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return hash;
}

static uint64_t hash_name(const char *name) {
    return hash_text(1, name, strlen(name));
}

bool is_partly_hidden(const char *text) {
    return strstr(text, MASK) || strstr(text, CUT_MARK);
}

static const struct kernel *follow_kernels(struct kernels *kernels, const struct call *root) {
    const struct kernel *launched = NULL;
    FOR_EACH_CALL (call, root) {
        const struct clause *clause = call_clause(call, CLAUSE_LAUNCHES);
        if (call_has_clause(call, CLAUSE_NAMES))
            kernels_follow(kernels, call);
        if (clause && call->function->library == API_DRIVER)
            launched = kernels_of_launch(kernels, call, operand_word(NULL, call, clause, 0));
    }
    return call_is_core(root) && launched && launched->name ? launched : NULL;
}

static const struct call_style comparable = {.is_comparable = true};

static void describe(struct item *item, GString *text) {
    const struct call *call = item->call;
    g_string_truncate(text, 0);
    append_arguments(text, call, comparable);
    if (item->kernel)
        append_text(text, item->kernel->name);
    append_signed(text, call->result ? call->status : INT64_MIN);
    item->text = text->str;
    item->function = hash_name(call_name(call));
    item->form = hash_text(item->function, text->str, text->len);
}

// How often these are made depends on timing, or on when garbage is collected.
static bool is_compared(const struct call *call) {
    return call_failed(call) || (!call->status && !call_has_clause(call, CLAUSE_POLLS) &&
                                 !library_has(call->function->library, LIBRARY_POOLS) &&
                                 !(call->function->flags & FUNCTION_QUERY));
}

// Until the visitor returns false; it then goes on with the next process.
static void visit(const struct trace *trace, visitor *visit_item, void *context) {
    g_autoptr(GString) text = g_string_new(NULL);
    struct kernels *kernels = g_new(struct kernels, 1);
    FOR_EACH (const struct process, process, trace->processes) {
        struct objects *objects = objects_new();
        struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_ENTRY);
        kernels_init(kernels);
        bool goes_on = true;
        for (const struct call *call; goes_on && (call = cursor_next(cursor));) {
            struct item item = {.call = call, .kernel = follow_kernels(kernels, call)};
            objects_follow_factors(objects, call);
            if (!is_compared(call))
                continue;
            describe(&item, text);
            goes_on = visit_item(&item, context);
        }
        kernels_clear(kernels);
        cursor_free(cursor);
        objects_free(objects);
    }
    g_free(kernels);
}

static uintptr_t count_of(GHashTable *counts, uint64_t key) {
    return (uintptr_t)g_hash_table_lookup(counts, KEY(key));
}

static uintptr_t count(GHashTable *counts, uint64_t key) {
    uintptr_t more = count_of(counts, key) + 1;
    g_hash_table_insert(counts, KEY(key), KEY(more));
    return more;
}

static bool count_item(const struct item *item, void *data) {
    struct run *run = data;
    const char *name = call_name(item->call);
    if (count(run->forms, item->form) == 1 && !json_is_true(json_object_get(run->names, name)))
        json_object_set_new(run->names, name, json_boolean(is_partly_hidden(item->text)));
    count(run->functions, item->function);
    if (g_hash_table_size(run->forms) < MOST_DISTINCT)
        return true;
    trace_add_problem(run->trace,
                      "it has too many different calls, and the later ones were not compared");
    run->compared_until_ns = MIN(run->compared_until_ns, item->call->start_ns);
    return false;
}

struct search_for_odd {
    const struct run *own, *other;
    GHashTable *seen;
    uint64_t function;     // only calls of this one, unless it is zero
    uint64_t wanted_count; // the one that is this far among them will do too; or zero
    json_t *found, *comparable;
    int64_t found_ns;
    uint64_t found_function, found_count;
    bool is_odd;
};

static json_t *parsed(GString *text) {
    json_t *value = json_loads(append_char(text, '}')->str, 0, NULL);
    g_string_free(text, TRUE);
    return value ? value : json_object();
}

static void keep(struct search_for_odd *search, const struct item *item) {
    const struct call *call = item->call;
    struct call_style style = comparable;
    GString *text = g_string_new("{");
    style.is_json = true;
    append_arguments(text, call, style);
    json_decref(search->comparable);
    search->comparable = parsed(text);
    json_object_set_new(search->comparable, "the status",
                        json_string(call->result ? text_status(call) : ""));
    if (item->kernel)
        json_object_set_new(search->comparable, "the kernel", json_text(item->kernel->name));
    style.is_comparable = false;
    append_call(text = g_string_new(NULL), call, style);
    json_decref(search->found);
    search->found = parsed(text);
    const char *place =
        stack_place(call_process(call), call_stack(call), item->kernel ? item->kernel->name : NULL);
    json_object_update_new(
        search->found,
        json_pack("{so so* so*}", "text", json_text(text_call(call)), "place",
                  place ? json_text(place) : NULL, "kernel",
                  item->kernel ? json_text(text_demangled(item->kernel->name, true)) : NULL));
    search->found_ns = call->start_ns;
    search->found_function = item->function;
    search->found_count = count_of(search->seen, item->function);
}

static bool look_for_odd(const struct item *item, void *data) {
    struct search_for_odd *search = data;
    if ((search->is_odd && item->call->start_ns >= search->found_ns) ||
        item->call->start_ns >= search->own->compared_until_ns)
        return false;
    if (search->function && item->function != search->function)
        return true;
    uintptr_t elsewhere = count_of(search->other->forms, item->form);
    bool is_as_often = count_of(search->own->functions, item->function) ==
                       count_of(search->other->functions, item->function);
    bool is_wanted = count(search->seen, item->function) == search->wanted_count;
    // After --max-size has cut a run, its counts say nothing.
    bool is_odd = count(search->seen, item->form) > elsewhere && (!elsewhere || is_as_often) &&
                  (search->other->compared_until_ns == INT64_MAX || search->function);
    if (is_odd || is_wanted)
        keep(search, item);
    search->is_odd |= is_odd;
    return !is_odd;
}

static struct search_for_odd find_odd(const struct run *own, const struct run *other,
                                      uint64_t function, uint64_t wanted_count) {
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_number, NULL);
    struct search_for_odd search = {own, other, seen, function, .wanted_count = wanted_count};
    visit(own->trace, look_for_odd, &search);
    return search;
}

static bool has_odd_calls(const struct run *own, const struct run *other) {
    GHashTableIter each;
    void *form;
    void *times;
    g_hash_table_iter_init(&each, own->forms);
    while (g_hash_table_iter_next(&each, &form, &times))
        if ((uintptr_t)times > count_of(other->forms, (uintptr_t)form))
            return true;
    return false;
}

static json_t *differing(json_t *good, json_t *bad) {
    json_t *names = json_array();
    const char *name;
    const json_t *value;
    json_object_foreach (good &&bad ? bad : NULL, name, value) {
        if (!json_equal(value, json_object_get(good, name)))
            json_array_append_new(names, json_string(name));
    }
    json_decref(good);
    json_decref(bad);
    return names;
}

static json_t *compare_counts(const struct run *good, const struct run *bad, json_t *not_compared) {
    json_t *counts = json_array();
    const char *name;
    const json_t *is_hidden;
    json_object_foreach (bad->names, name, is_hidden) {
        uintptr_t before = count_of(good->functions, hash_name(name));
        uintptr_t after = count_of(bad->functions, hash_name(name));
        if (before && before != after)
            json_array_append_new(counts, json_pack("{ss sI sI}", "name", name, "good",
                                                    (json_int_t)before, "bad", (json_int_t)after));
        if (before && json_is_true(is_hidden))
            json_array_append_new(not_compared,
                                  json_sprintf("%s: arguments that are masked or cut short", name));
    }
    return counts;
}

struct divergence divergence_of(struct trace *good, struct trace *bad, json_t *not_compared) {
    struct run runs[2] = {{.trace = good}, {.trace = bad}};
    for (struct run *run = runs; run < runs + 2; run++) {
        run->forms = g_hash_table_new(hash_number, NULL);
        run->functions = g_hash_table_new(hash_number, NULL);
        run->names = json_object();
        run->compared_until_ns = INT64_MAX;
        visit(run->trace, count_item, run);
    }
    struct search_for_odd in_bad = {0};
    struct search_for_odd in_good = {0};
    if (has_odd_calls(&runs[1], &runs[0]))
        in_bad = find_odd(&runs[1], &runs[0], 0, 0);
    // Its counterpart is a call of that function which the bad run lacks, or the one in its place.
    if (in_bad.found || has_odd_calls(&runs[0], &runs[1]))
        in_good = find_odd(&runs[0], &runs[1], in_bad.found_function, in_bad.found_count);
    struct divergence divergence = {.call_counts =
                                        compare_counts(&runs[0], &runs[1], not_compared)};
    for (struct run *run = runs; run < runs + 2; run++) {
        json_decref(run->names);
        g_hash_table_unref(run->forms);
        g_hash_table_unref(run->functions);
    }
    if (in_bad.found || in_good.found)
        divergence.first_call =
            json_pack("{so? so? so}", "good", in_good.found, "bad", in_bad.found, "differing",
                      differing(in_good.comparable, in_bad.comparable));
    return divergence;
}
