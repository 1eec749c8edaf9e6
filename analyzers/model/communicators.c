#include "analyzers/model/tracker.h"

static void init(struct state *state) {
    state->communicators = (struct communicators){g_ptr_array_new_with_free_func(g_free),
                                                  g_hash_table_new(hash_number, NULL)};
}

static void clear(struct state *state) {
    g_ptr_array_unref(state->communicators.all);
    g_hash_table_unref(state->communicators.by_handle);
}

static void begin_collective(struct communicator *communicator, const struct call *call) {
    uint64_t number = ++communicator->count;
    communicator->recent[number % RECENT_COLLECTIVES] =
        (struct collective){number, call_mark(call)};
}

// The unique id, which is passed by value or in an array, is the one value that is only bytes.
static uint64_t hash_of_id(const struct call *call) {
    const struct api *api = call_api(call);
    for (unsigned i = 0; i < call->function->param_count; i++) {
        const struct api_param *param = api_param(api, call->function->first_param + i);
        struct pointee id = {.type = api_type(api, param->type),
                             .bytes = call->args + param->offset,
                             .size = param->size};
        call_pointee(call, i, 0, &id);
        if (id.type->kind == TYPE_BYTES && id.size) {
            g_autoptr(GBytes) bytes = g_bytes_new_static(id.bytes, id.size);
            return g_bytes_hash(bytes) + (uint64_t)api_read_integer(id.bytes, id.size, false);
        }
    }
    return 0;
}

static int known_or_not(value_t value) {
    return value >= 0 && value <= INT_MAX ? (int)value : -1;
}

// communicates(handle, size, rank, parent, colour)
static void create(struct communicators *communicators, const struct call *call,
                   const struct clause *clause) {
    const struct communicator *parent =
        g_hash_table_lookup(communicators->by_handle, KEY(operand_word(NULL, call, clause, 3)));
    value_t colour = operand(NULL, call, clause, 4);
    uint64_t group = parent ? (parent->group * 1000003 + parent->count) * 1000003 + (uint64_t)colour
                            : hash_of_id(call);
    uint64_t handle = operand_word(NULL, call, clause, 0);
    g_hash_table_remove(communicators->by_handle, KEY(handle));
    if (!group || (parent && colour < 0))
        return;
    struct communicator *made = g_new0(struct communicator, 1);
    made->group = group;
    made->size = known_or_not(operand(NULL, call, clause, 1));
    made->rank = known_or_not(operand(NULL, call, clause, 2));
    made->created = call_mark(call);
    begin_collective(made, call);
    g_ptr_array_add(communicators->all, made);
    if (handle)
        g_hash_table_insert(communicators->by_handle, KEY(handle), made);
}

// The call need not have returned. One that was refused was never queued, and no other rank saw it.
static void follow(struct step *step, const struct call *call) {
    struct communicators *communicators = &step->state->communicators;
    if (call->parent)
        return;
    const struct clause *collective =
        call_failed(call) ? NULL : call_clause(call, CLAUSE_COLLECTIVE);
    struct communicator *communicator =
        collective ? g_hash_table_lookup(communicators->by_handle,
                                         KEY(operand_word(NULL, call, collective, 0)))
                   : NULL;
    if (communicator)
        begin_collective(communicator, call);
    if (call_has_clause(call, CLAUSE_COMMUNICATES))
        create(communicators, call, call_clause(call, CLAUSE_COMMUNICATES));
}

const struct collective *communicator_from(const struct communicator *communicator,
                                           uint64_t number) {
    const struct collective *found = NULL;
    for (const struct collective *each = communicator->recent;
         each < communicator->recent + RECENT_COLLECTIVES; each++)
        if (each->call.track && each->number >= number && (!found || each->number < found->number))
            found = each;
    return found;
}

static uint64_t key_of(const void *communicator) {
    return key_of_mark(&((const struct communicator *)communicator)->created);
}

static void keep(const struct state *state, GHashTable *keys) {
    FOR_EACH (const struct communicator, each, state->communicators.all)
        keys_add_mark(keys, &each->created);
}

static void save(const struct state *state, json_t *saved) {
    FOR_EACH (const struct communicator, each, state->communicators.all)
        save_row(saved, "communicators", row_save(key_of(each), each, SAVED(communicator)));
}

// Of the kept collectives, only the latest one's number is known.
static void load(struct state *state, const json_t *saved) {
    load_rows(saved, "communicators", state->communicators.all, key_of, SAVED(communicator));
    FOR_EACH (struct communicator, each, state->communicators.all) {
        struct collective latest = {0};
        for (size_t i = 0; i < RECENT_COLLECTIVES; i++)
            latest = each->recent[i].number > latest.number ? each->recent[i] : latest;
        memset(each->recent, 0, sizeof each->recent);
        each->recent[each->count % RECENT_COLLECTIVES] =
            (struct collective){each->count, latest.call};
    }
}

const struct tracker communicator_tracker = {
    .init = init,
    .clear = clear,
    .clauses = CLAUSES(COMMUNICATES) | CLAUSES(COLLECTIVE),
    .follow = follow,
    .keep = keep,
    .save = save,
    .load = load,
};
