#include "analyzers/model/tracker.h"

enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

#define PER_THREAD_KEY (UINT64_C(1) << 63)
#define DEFAULT_KEY (UINT64_C(1) << 62)
#define CONTEXT_KEY (UINT64_C(1) << 61)

// One clause of a call that is being followed.
struct stream_call {
    struct objects *objects;
    const struct call *call;
    const struct clause *clause;
    uint64_t context;
};

// Where and when an event was recorded.
struct mark {
    uint64_t stream;
    int64_t time_ns;
};

static void free_launch(void *data) {
    struct launch *launch = data;
    g_clear_pointer(&launch->nodes, g_ptr_array_unref);
    g_free(launch);
}

static void free_capture(void *data) {
    struct graph_capture *capture = data;
    g_ptr_array_unref(capture->nodes);
    call_release(capture->offender);
    g_free(capture);
}

static void init(struct state *state) {
    struct streams *streams = &state->streams;
    *streams = (struct streams){
        .launch_count = streams->launch_count,
        .wait_count = streams->wait_count,
        .finished_until = g_hash_table_new(hash_number, NULL),
        .capturing = g_hash_table_new(hash_number, NULL),
        .graphs = g_hash_table_new_full(hash_number, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .captures = g_ptr_array_new_with_free_func(free_capture),
    };
    index_init(&streams->launches, free_launch);
    index_init(&streams->events, g_free);
}

static void clear(struct state *state) {
    struct streams *streams = &state->streams;
    GHashTable *tables[] = {streams->launches.all, streams->finished_until, streams->events.all,
                            streams->capturing, streams->graphs};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    g_ptr_array_unref(streams->captures);
}

static uint64_t word(const struct stream_call *at, unsigned index) {
    return operand_word(at->objects, at->call, at->clause, index);
}

// The null stream is one for each device, or one for each thread.
static uint64_t stream_key(const struct stream_call *at, unsigned index) {
    uint64_t stream = word(at, index);
    if (stream > PER_THREAD_STREAM)
        return stream;
    bool is_per_thread = stream == PER_THREAD_STREAM ||
                         (stream != LEGACY_STREAM && call_layout(at->call)->has_own_null_stream);
    return is_per_thread ? PER_THREAD_KEY | (at->call->tid + (at->context << 22))
                         : DEFAULT_KEY | at->context;
}

uint64_t stream_handle(uint64_t stream) {
    return stream & PER_THREAD_KEY ? PER_THREAD_STREAM
           : stream & DEFAULT_KEY  ? LEGACY_STREAM
                                   : stream;
}

static int64_t finished_until(const struct streams *streams, uint64_t key) {
    return (int64_t)(uintptr_t)g_hash_table_lookup(streams->finished_until, KEY(key));
}

bool streams_have_finished(const struct streams *streams, const struct launch *launch) {
    return launch->call.time_ns < finished_until(streams, launch->stream) ||
           launch->call.time_ns < finished_until(streams, CONTEXT_KEY | launch->context);
}

static void fill_launch(struct streams *streams, struct launch *launch,
                        const struct stream_call *at) {
    struct event note;
    launch->call = call_mark(call_root(at->call));
    launch->context = at->context;
    launch->count++;
    if (!launch->kernel) {
        g_clear_pointer(&launch->nodes, g_ptr_array_unref);
        GPtrArray *nodes = at->clause->kind == CLAUSE_LAUNCHES_GRAPH
                               ? g_hash_table_lookup(streams->graphs, KEY(word(at, 0)))
                               : NULL;
        launch->nodes = nodes ? g_ptr_array_ref(nodes) : NULL;
        return;
    }
    for (unsigned i = 0; i < G_N_ELEMENTS(launch->shape); i++)
        launch->shape[i] = word(at, i + 1);
    launch->parameter_count = 0;
    if (call_note(at->call, NOTE_PARAMETERS, &note)) {
        struct note_parameters given = read_note_parameters(&note);
        launch->parameter_count = (unsigned)MIN(given.values_count, MAX_KERNEL_PARAMETERS);
        memcpy(launch->parameters, given.values, launch->parameter_count * sizeof(uint64_t));
    }
}

// Returns NULL if it was only captured.
static const struct launch *add_launch(struct streams *streams, const struct stream_call *at,
                                       const struct kernel *kernel) {
    uint64_t stream = stream_key(at, kernel ? 8 : 1);
    struct graph_capture *capture =
        streams->captures->len ? g_hash_table_lookup(streams->capturing, KEY(stream)) : NULL;
    uint64_t key = call_stack(at->call) + (kernel ? (uintptr_t)kernel : word(at, 0)) * 31 + stream;
    struct launch *launch = capture ? NULL : index_find(&streams->launches, key);
    if (!launch) {
        launch = g_new0(struct launch, 1);
        launch->kernel = kernel;
        launch->stream = stream;
        if (capture)
            g_ptr_array_add(capture->nodes, launch);
        else
            index_set(&streams->launches, key, launch);
    }
    fill_launch(streams, launch, at);
    // A program may well keep a side stream busy meanwhile, but not the default one.
    if (G_UNLIKELY(streams->captures->len) && !capture && stream_handle(stream) == LEGACY_STREAM &&
        call_is_core(call_root(at->call)))
        FOR_EACH (struct graph_capture, open, streams->captures)
            if (open->begun.tid == at->call->tid && open->context == at->context &&
                !open->missed.call.track && open->begun.number > at->call->track->cut)
                open->missed = (struct missed_launch){launch->call, open->begun, kernel};
    return capture ? NULL : launch;
}

// `kernel` is NULL if what it runs is not known.
static void add_node(struct streams *streams, const struct stream_call *at,
                     const struct kernel *kernel) {
    GPtrArray *nodes = g_hash_table_lookup(streams->graphs, KEY(word(at, 8)));
    struct launch *node = g_new0(struct launch, 1);
    if (!nodes)
        g_hash_table_insert(streams->graphs, KEY(word(at, 8)),
                            nodes = g_ptr_array_new_with_free_func(free_launch));
    node->kernel = kernel;
    fill_launch(streams, node, at);
    g_ptr_array_add(nodes, node);
    objects_note_change(at->objects, well_known.graph, word(at, 8));
}

static void apply_wait(struct streams *streams, const struct stream_call *at) {
    struct mark until = {CONTEXT_KEY | at->context, call_time_ns(at->call)};
    if (at->clause->object_kind == well_known.event) {
        const struct mark *mark = index_find(&streams->events, word(at, 0));
        if (!mark)
            return;
        until = *mark;
    } else if (at->clause->operands[0]) {
        until.stream = stream_key(at, 0);
    }
    if (until.time_ns > finished_until(streams, until.stream))
        g_hash_table_insert(streams->finished_until, KEY(until.stream), KEY(until.time_ns));
    if (until.time_ns > streams->last_wait_ns) {
        streams->last_wait_ns = until.time_ns;
        streams->last_wait = call_mark(at->call);
    }
}

static void apply_mark(struct streams *streams, const struct stream_call *at) {
    struct mark *mark = index_find(&streams->events, word(at, 0));
    if (!mark)
        index_set(&streams->events, word(at, 0), mark = g_new(struct mark, 1));
    *mark = (struct mark){stream_key(at, 1), call_time_ns(at->call)};
}

// A stream that waits for a captured event joins the capture.
static void apply_join(struct streams *streams, const struct stream_call *at) {
    const struct mark *mark = index_find(&streams->events, word(at, 1));
    struct graph_capture *capture =
        mark ? g_hash_table_lookup(streams->capturing, KEY(mark->stream)) : NULL;
    if (capture && mark->time_ns > capture->begun.time_ns)
        g_hash_table_insert(streams->capturing, KEY(stream_key(at, 0)), capture);
}

static void begin_capture(struct streams *streams, const struct stream_call *at) {
    struct graph_capture *capture = g_new0(struct graph_capture, 1);
    capture->begun = call_mark(at->call);
    capture->origin = stream_key(at, 0);
    capture->context = at->context;
    capture->nodes = g_ptr_array_new_with_free_func(free_launch);
    g_ptr_array_add(streams->captures, capture);
    g_hash_table_insert(streams->capturing, KEY(capture->origin), capture);
}

static gboolean is_same(void *key, void *value, void *wanted) {
    (void)key;
    return value == wanted;
}

static void end_capture(struct streams *streams, const struct stream_call *at) {
    struct graph_capture *capture = g_hash_table_lookup(streams->capturing, KEY(stream_key(at, 0)));
    if (!capture || capture->origin != stream_key(at, 0))
        return;
    // The graph may have got other nodes before or during the capture.
    if (call_succeeded(at->call) && g_hash_table_contains(streams->graphs, KEY(word(at, 1)))) {
        struct launch unseen = {.call = call_mark(at->call)};
        g_ptr_array_add(capture->nodes, g_memdup2(&unseen, sizeof unseen));
    }
    if (call_succeeded(at->call))
        g_hash_table_insert(streams->graphs, KEY(word(at, 1)), g_ptr_array_ref(capture->nodes));
    if (call_succeeded(at->call) && !streams->missed.call.track)
        streams->missed = capture->missed;
    g_hash_table_foreach_remove(streams->capturing, is_same, capture);
    g_ptr_array_remove(streams->captures, capture);
}

static void instantiate(struct streams *streams, const struct stream_call *at) {
    objects_note_change(at->objects, at->clause->object_kind, word(at, 0));
    GPtrArray *nodes = g_hash_table_lookup(streams->graphs, KEY(word(at, 1)));
    if (nodes)
        g_hash_table_insert(streams->graphs, KEY(word(at, 0)), g_ptr_array_ref(nodes));
    else
        g_hash_table_remove(streams->graphs, KEY(word(at, 0)));
}

static void apply_order(struct streams *streams, const struct stream_call *at) {
    enum clause_kind kind = at->clause->kind;
    if (kind == CLAUSE_ENDS_GRAPH)
        end_capture(streams, at); // A capture that failed is over too.
    if (!call_succeeded(at->call))
        return;
    if (kind == CLAUSE_WAITS && clause_applies(at->objects, at->call, at->clause))
        apply_wait(streams, at);
    else if (kind == CLAUSE_MARKS)
        apply_mark(streams, at);
    else if (kind == CLAUSE_JOINS && streams->captures->len)
        apply_join(streams, at);
    else if (kind == CLAUSE_BEGINS_GRAPH)
        begin_capture(streams, at);
    else if (kind == CLAUSE_INSTANTIATES)
        instantiate(streams, at);
    else if (kind == CLAUSE_DESTROYS && g_hash_table_size(streams->graphs))
        g_hash_table_remove(streams->graphs, KEY(word(at, 0)));
}

// The runtime's call and the driver's inside it are one launch, and the driver's has the notes.
static bool is_repeated_inside(const struct call *call, enum clause_kind kind) {
    FOR_EACH_CALL (inner, call)
        if (inner != call && call_has_clause(inner, kind))
            return true;
    return false;
}

// With one GPU, all work is known to be on it.
static uint64_t context_of(const struct step *step) {
    return step->state->process->devices->len > 1 ? step->thread->context : 0;
}

struct launch streams_queued_by(const struct step *step, const struct call *call) {
    struct state *state = step->state;
    struct launch launch = {.call = call_mark(call_root(call)), .context = context_of(step)};
    FOR_EACH_CLAUSE (clause, call) {
        struct stream_call at = {state->objects, call, clause, launch.context};
        if (clause->kind == CLAUSE_LAUNCHES)
            launch.kernel = kernels_of_launch(&state->kernels, call, word(&at, 0));
        if (clause->kind == CLAUSE_LAUNCHES || clause->kind == CLAUSE_LAUNCHES_GRAPH) {
            launch.stream = stream_key(&at, launch.kernel ? 8 : 1);
            fill_launch(&state->streams, &launch, &at);
        } else if (!launch.stream &&
                   (clause->kind == CLAUSE_JOINS || clause->kind == CLAUSE_WORKS)) {
            launch.stream = stream_key(&at, 0);
        }
    }
    return launch;
}

GPtrArray *streams_captured_into(const struct step *step, const struct call *call,
                                 const struct clause *works) {
    struct stream_call at = {step->state->objects, call, works, context_of(step)};
    const struct graph_capture *capture =
        g_hash_table_lookup(step->state->streams.capturing, KEY(stream_key(&at, 0)));
    return capture ? capture->nodes : NULL;
}

GPtrArray *streams_restore_graph(struct streams *streams, uint64_t handle) {
    GPtrArray *nodes = g_ptr_array_new_with_free_func(free_launch);
    g_ptr_array_add(nodes, g_new0(struct launch, 1)); // no call made it
    g_hash_table_insert(streams->graphs, KEY(handle), nodes);
    return nodes;
}

static void follow(struct step *step, const struct call *call) {
    struct state *state = step->state;
    struct streams *streams = &state->streams;
    uint64_t context = context_of(step);
    FOR_PART (clause, call, PART_EFFECTS) {
        struct stream_call at = {state->objects, call, clause, context};
        bool launches = clause->kind == CLAUSE_LAUNCHES || clause->kind == CLAUSE_LAUNCHES_GRAPH;
        if (!call->parent && !launches)
            apply_order(streams, &at);
        if (!call_succeeded(call) || (launches && is_repeated_inside(call, clause->kind)))
            continue;
        bool has_kernel =
            clause->kind == CLAUSE_LAUNCHES || (clause->kind == CLAUSE_NODE && clause->operands[0]);
        const struct kernel *kernel =
            has_kernel ? kernels_of_launch(&state->kernels, call, word(&at, 0)) : NULL;
        streams->wait_count += clause->kind == CLAUSE_WAITS;
        if (clause->kind == CLAUSE_NODE)
            add_node(streams, &at, kernel);
        if (launches) {
            streams->latest = add_launch(streams, &at, kernel);
            streams->launch_count++;
            step->launched = kernel;
        }
    }
}

// Accepted calls from before cannot be blamed for a fault that comes now.
static void forget(struct state *state, const struct call *call) {
    clear(state);
    init(state);
    state->streams.last_wait_ns = call_time_ns(call);
}

static bool is_undone_by(const struct state *state, const struct call *call) {
    return call_has_clause(call, CLAUSE_ENDS_GRAPH) && state->streams.captures->len;
}

static void save(const struct state *state, json_t *saved) {
    GHashTableIter each;
    void *handle;
    const GPtrArray *nodes;
    g_hash_table_iter_init(&each, state->streams.graphs);
    while (g_hash_table_iter_next(&each, &handle, (void **)&nodes))
        save_row(saved, "graphs", json_pack("[Ii]", (json_int_t)(uintptr_t)handle, nodes->len));
}

// The kept calls may show only some of a graph's nodes.
static void load(struct state *state, const json_t *saved) {
    const json_t *rows = json_object_get(saved, "graphs");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const GPtrArray *nodes = g_hash_table_lookup(state->streams.graphs, KEY(row_key(row)));
        if (!nodes || nodes->len != json_integer_value(json_array_get(row, 1)))
            streams_restore_graph(&state->streams, row_key(row));
    }
}

const struct tracker stream_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(LAUNCHES) | CLAUSES(LAUNCHES_GRAPH) | CLAUSES(NODE) | CLAUSES(BEGINS_GRAPH) |
               CLAUSES(ENDS_GRAPH) | CLAUSES(WAITS) | CLAUSES(MARKS) | CLAUSES(JOINS) |
               CLAUSES(INSTANTIATES) | CLAUSES(DESTROYS),
    .follow = follow,
    .forget = forget,
    .is_undone_by = is_undone_by,
    .save = save,
    .load = load,
};

static int compare_launches(const void *a, const void *b) {
    return COMPARE((*(struct launch **)a)->call.time_ns, (*(struct launch **)b)->call.time_ns);
}

static GPtrArray *copy_launches(const struct streams *streams, int64_t since_ns,
                                bool only_unfinished) {
    GPtrArray *launches = g_ptr_array_new_with_free_func(free_launch);
    FOR_EACH_VALUE (const struct launch, launch, streams->launches.all) {
        if (launch->call.time_ns < since_ns ||
            (only_unfinished && streams_have_finished(streams, launch)))
            continue;
        g_ptr_array_add(launches, g_memdup2(launch, sizeof *launch));
        if (launch->nodes)
            g_ptr_array_ref(launch->nodes);
    }
    g_ptr_array_sort(launches, compare_launches);
    return launches;
}

GPtrArray *streams_unfinished(const struct streams *streams) {
    return copy_launches(streams, INT64_MIN, true);
}

GPtrArray *streams_launched_since(const struct streams *streams, int64_t time_ns) {
    return copy_launches(streams, time_ns, false);
}
