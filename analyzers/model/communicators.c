#include "analyzers/model/communicators.h"

#include "tracer/read/each.h"

void communicators_init(struct communicators *communicators) {
    *communicators = (struct communicators){g_ptr_array_new_with_free_func(g_free),
                                            g_hash_table_new(hash_number, NULL)};
}

void communicators_clear(struct communicators *communicators) {
    g_ptr_array_unref(communicators->all);
    g_hash_table_unref(communicators->by_handle);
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

void communicators_follow(struct communicators *communicators, const struct call *call,
                          const struct clause *clause) {
    // One that was refused was never queued, and no other rank saw it.
    if (call_failed(call) && clause->kind == CLAUSE_COLLECTIVE)
        return;
    if (clause->kind == CLAUSE_COMMUNICATES) {
        create(communicators, call, clause);
        return;
    }
    struct communicator *communicator =
        g_hash_table_lookup(communicators->by_handle, KEY(operand_word(NULL, call, clause, 0)));
    if (communicator)
        begin_collective(communicator, call);
}

const struct collective *communicator_from(const struct communicator *communicator,
                                           uint64_t number) {
    const struct collective *found = NULL;
    for (const struct collective *each = communicator->recent;
         each < communicator->recent + RECENT_COLLECTIVES; each++)
        if (each->call.stream && each->number >= number && (!found || each->number < found->number))
            found = each;
    return found;
}

void communicator_renumber(struct communicator *communicator, uint64_t old_count) {
    struct call_mark latest = communicator->recent[old_count % RECENT_COLLECTIVES].call;
    memset(communicator->recent, 0, sizeof communicator->recent);
    communicator->recent[communicator->count % RECENT_COLLECTIVES] =
        (struct collective){communicator->count, latest};
}
