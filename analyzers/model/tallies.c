#include "analyzers/model/tallies.h"

#include "analyzers/model/failures.h"

// A row is an array of integers: a call's key, and then some fields of what it stands for. New
// fields go at the end.
struct field {
    size_t offset, size;
};

#define FIELD(type, name)                                                                          \
    { offsetof(struct type, name), sizeof((struct type *)NULL)->name }

static const struct field holder_fields[] = {
    FIELD(holder, made),
    FIELD(holder, freed),
    FIELD(holder, calls),
    FIELD(holder, repeats),
    FIELD(holder, after_launch),
    FIELD(holder, after_wait),
    FIELD(holder, recent_sizes[0]),
    FIELD(holder, recent_sizes[1]),
    FIELD(holder, recent_sizes[2]),
    FIELD(holder, recent_sizes[3]),
    FIELD(holder, launches_seen),
    FIELD(holder, waits_seen),
    FIELD(holder, peak),
    FIELD(holder, bytes_at_peak),
    FIELD(holder, count_at_peak),
    FIELD(holder, bytes),
    FIELD(holder, count),
    {0},
};
static const struct field failure_fields[] = {
    FIELD(failure, count),
    FIELD(failure, work_since_origin),
    FIELD(failure, was_noticed),
    FIELD(failure, was_retried),
    FIELD(failure, was_overtaken),
    FIELD(failure, outcome_is_lost),
    FIELD(failure, memory.held),
    FIELD(failure, memory.may_hold_more),
    {0},
};
static const struct field violation_fields[] = {FIELD(violation, count), {0}};
static const struct field precision_fields[] = {FIELD(reduced_precision, count), {0}};
static const struct field communicator_fields[] = {
    FIELD(communicator, count), FIELD(communicator, group), {0}};
static const struct field state_fields[] = {
    FIELD(state, activity.launches), FIELD(state, activity.waits),       FIELD(state, memory.peaks),
    FIELD(state, memory.peak_bytes), FIELD(state, fault.later_failures), {0},
};

static json_t *row_of(uint64_t key, const void *object, const struct field *fields) {
    json_t *row = json_pack("[I]", (json_int_t)key);
    for (; fields->size; fields++)
        json_array_append_new(row,
                              json_integer(api_read_integer((const char *)object + fields->offset,
                                                            fields->size, false)));
    return row;
}

static void read_row(const json_t *row, void *object, const struct field *fields) {
    for (size_t i = 1; fields->size && i < json_array_size(row); i++, fields++) {
        json_int_t value = json_integer_value(json_array_get(row, i));
        value = fields->size == sizeof(bool) ? value != 0 : value;
        memcpy((char *)object + fields->offset, &value, fields->size);
    }
}

static uint64_t key_of_row(const json_t *row) {
    return (uint64_t)json_integer_value(json_array_get(row, 0));
}

// One call can begin a holder of each kind on each device.
static uint64_t key_of_holder(const struct holder *holder) {
    return key_of_mark(&holder->site) * 1021 + (uint64_t)holder->device * 8 + holder->kind;
}

static uint64_t key_of_violation(const struct violation *violation) {
    return key_of_call(violation->call) * 1021 + g_str_hash(violation->subject);
}

json_t *tallies_of(const struct state *state, GHashTable *judged) {
    json_t *tallies =
        json_pack("{s[] s[] s[] s[] s[] s[] s{} sb}", "judged", "communicators", "holders",
                  "failures", "violations", "precision", "held_at", "has_gap", state->has_gap);
    const struct call_mark *peak = &state->memory.peak;
    json_object_set_new(tallies, "state",
                        row_of(peak->stream ? key_of_mark(peak) : 0, state, state_fields));
    FOR_EACH_VALUE (void, key, judged)
        json_array_append_new(json_object_get(tallies, "judged"), json_integer((intptr_t)key));
    FOR_EACH_VALUE (const struct holder, holder, state->memory.holders.all)
        json_array_append_new(json_object_get(tallies, "holders"),
                              row_of(key_of_holder(holder), holder, holder_fields));
    FOR_EACH (const struct failure, failure, state->failures) {
        json_t *row = row_of(key_of_call(failure->call), failure, failure_fields);
        json_t *held = json_array();
        for (unsigned i = 0; failure->memory.holders && i < failure->memory.holders->len; i++) {
            const struct holder *holder = &g_array_index(failure->memory.holders, struct holder, i);
            json_array_append_new(held, row_of(key_of_holder(holder), holder, holder_fields));
        }
        g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, key_of_row(row));
        json_object_set_new(json_object_get(tallies, "held_at"), name, held);
        json_array_append_new(json_object_get(tallies, "failures"), row);
    }
    FOR_EACH (const struct violation, violation, state->checks.violations)
        json_array_append_new(json_object_get(tallies, "violations"),
                              row_of(key_of_violation(violation), violation, violation_fields));
    FOR_EACH (const struct reduced_precision, reduced, state->reduced_precision)
        json_array_append_new(json_object_get(tallies, "precision"),
                              row_of(key_of_call(reduced->first), reduced, precision_fields));
    FOR_EACH (const struct communicator, each, state->communicators.all)
        json_array_append_new(json_object_get(tallies, "communicators"),
                              row_of(key_of_mark(&each->created), each, communicator_fields));
    return tallies;
}

GHashTable *tallies_judged(const json_t *tallies) {
    GHashTable *judged = g_hash_table_new(hash_number, NULL);
    const json_t *keys = json_object_get(tallies, "judged");
    for (size_t i = 0; i < json_array_size(keys); i++)
        g_hash_table_add(judged, KEY(json_integer_value(json_array_get(keys, i))));
    return judged;
}

uint64_t tallies_peak(const json_t *tallies) {
    return key_of_row(json_object_get(tallies, "state"));
}

// Reads each row into the object that has its key, and empties `objects`.
static void read_rows(const json_t *rows, GHashTable *objects, const struct field *fields) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        void *object = g_hash_table_lookup(objects, KEY(key_of_row(json_array_get(rows, i))));
        if (object)
            read_row(json_array_get(rows, i), object, fields);
    }
    g_hash_table_remove_all(objects);
}

static void read_held(const json_t *tallies, struct failure *failure, GHashTable *holders) {
    g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT, key_of_call(failure->call));
    const json_t *rows = json_object_get(json_object_get(tallies, "held_at"), name);
    if (!failure->memory.holders)
        return;
    g_array_set_size(failure->memory.holders, 0);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const struct holder *now =
            g_hash_table_lookup(holders, KEY(key_of_row(json_array_get(rows, i))));
        if (!now)
            continue;
        struct holder then = *now;
        read_row(json_array_get(rows, i), &then, holder_fields);
        g_array_append_val(failure->memory.holders, then);
    }
}

void tallies_apply(struct state *state, const json_t *tallies) {
    g_autoptr(GHashTable) objects = g_hash_table_new(hash_number, NULL);
    read_row(json_object_get(tallies, "state"), state, state_fields);
    state->memory.peak = state->kept_peak;
    state->has_gap = json_is_true(json_object_get(tallies, "has_gap"));
    FOR_EACH_VALUE (struct holder, holder, state->memory.holders.all)
        g_hash_table_insert(objects, KEY(key_of_holder(holder)), holder);
    FOR_EACH (struct failure, failure, state->failures)
        read_held(tallies, failure, objects);
    read_rows(json_object_get(tallies, "holders"), objects, holder_fields);
    FOR_EACH (struct failure, failure, state->failures)
        g_hash_table_insert(objects, KEY(key_of_call(failure->call)), failure);
    read_rows(json_object_get(tallies, "failures"), objects, failure_fields);
    failures_close_settled(state);
    FOR_EACH (struct violation, violation, state->checks.violations)
        g_hash_table_insert(objects, KEY(key_of_violation(violation)), violation);
    read_rows(json_object_get(tallies, "violations"), objects, violation_fields);
    FOR_EACH (struct reduced_precision, reduced, state->reduced_precision)
        g_hash_table_insert(objects, KEY(key_of_call(reduced->first)), reduced);
    read_rows(json_object_get(tallies, "precision"), objects, precision_fields);
    FOR_EACH (struct communicator, each, state->communicators.all)
        g_hash_table_insert(objects, KEY(key_of_mark(&each->created)), each);
    g_autoptr(GArray) counts = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    FOR_EACH (const struct communicator, each, state->communicators.all)
        g_array_append_val(counts, each->count);
    read_rows(json_object_get(tallies, "communicators"), objects, communicator_fields);
    for (unsigned i = 0; i < counts->len; i++)
        communicator_renumber(state->communicators.all->pdata[i],
                              g_array_index(counts, uint64_t, i));
}
