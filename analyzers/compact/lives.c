#include "analyzers/compact/lives.h"

#include "analyzers/replay/history.h"

// A call, and what it set: a later one with the same slot takes its place.
struct setting {
    uint64_t slot, key;
};

// A cuDNN plan is made from descriptors that are then destroyed, and a graph from captured calls.
// So objects that have had to do with each other are a family, which lasts while any of them does.
struct family {
    struct family *joined; // the one that it has become part of
    GArray *keys;          // of its members that are gone
    GPtrArray *members;    // of struct life
};

struct life {
    GArray *settings;
    struct family *family; // or NULL
    bool exists;
};

struct lives {
    struct index by_handle;
    struct family *capture;           // has the calls of the captures that are under way
    int8_t is_setting[MAX_FUNCTIONS]; // zero until it is known
};

static void clear_family(void *data) {
    struct family *family = data;
    g_array_unref(family->keys);
    g_ptr_array_unref(family->members);
    if (family->joined)
        g_rc_box_release_full(family->joined, clear_family);
}

static struct family *family_new(void) {
    struct family family = {NULL, g_array_new(FALSE, FALSE, sizeof(uint64_t)), g_ptr_array_new()};
    return g_rc_box_dup(sizeof family, &family);
}

static struct family *head_of(struct family *family) {
    while (family && family->joined)
        family = family->joined;
    return family;
}

static struct family *family_of(struct life *life) {
    if (!life->family) {
        life->family = family_new();
        g_ptr_array_add(life->family->members, life);
    }
    return head_of(life->family);
}

static void join(struct family *a, struct family *b) {
    if (a == b)
        return;
    bool is_larger = a->keys->len + a->members->len > b->keys->len + b->members->len;
    struct family *head = is_larger ? a : b;
    struct family *other = is_larger ? b : a;
    g_array_append_vals(head->keys, other->keys->data, other->keys->len);
    g_ptr_array_extend(head->members, other->members, NULL, NULL);
    g_array_set_size(other->keys, 0);
    other->joined = g_rc_box_acquire(head);
}

static void end_life(struct life *life) {
    struct family *family = head_of(life->family);
    for (unsigned i = 0; family && i < life->settings->len; i++)
        g_array_append_val(family->keys, g_array_index(life->settings, struct setting, i).key);
    if (family) {
        g_ptr_array_remove_fast(family->members, life);
        g_rc_box_release_full(g_steal_pointer(&life->family), clear_family);
    }
    life->settings->len = 0;
    life->exists = false;
}

static void free_life(void *life) {
    end_life(life);
    g_array_unref(((struct life *)life)->settings);
    g_free(life);
}

struct lives *lives_new(void) {
    struct lives *lives = g_new0(struct lives, 1);
    index_init(&lives->by_handle, free_life);
    return lives;
}

void lives_free(struct lives *lives) {
    g_hash_table_unref(lives->by_handle.all);
    if (lives->capture)
        g_rc_box_release_full(lives->capture, clear_family);
    g_free(lives);
}

// Handles of different kinds that are equal share a life, which only keeps more than is needed.
static struct life *life_of(struct lives *lives, uint64_t handle) {
    struct life *life = index_find(&lives->by_handle, handle);
    if (!life) {
        life = g_new0(struct life, 1);
        life->settings = g_array_new(FALSE, FALSE, sizeof(struct setting));
        index_set(&lives->by_handle, handle, life);
    }
    return life;
}

static uint64_t handle_of(const struct call *call, const struct clause *clause) {
    return object_key(clause->object_kind, operand_word(NULL, call, clause, 0));
}

static void note(struct life *life, const struct call *call, uint64_t slot) {
    struct setting setting = {slot << 16 | call->index, key_of_call(call)};
    struct setting *settings = (struct setting *)life->settings->data;
    unsigned at = 0;
    while (at < life->settings->len && settings[at].slot != setting.slot)
        at++;
    if (at < life->settings->len)
        settings[at] = setting;
    else
        g_array_append_val(life->settings, setting);
    life->exists = true;
}

static void follow_backend(struct lives *lives, const struct call *call,
                           const struct clause *clause) {
    struct life *life = life_of(lives, handle_of(call, clause));
    struct pointee values;
    bool has_parts = clause->operands[1] &&
                     call_pointee(call, call->function->param_count - 1U, 0, &values) &&
                     values.type->kind == TYPE_HANDLE;
    // What was fetched into one descriptor is not undone by fetching it into another.
    note(life, call,
         has_parts && values.capture->is_output ? ~call->number
                                                : operand_word(NULL, call, clause, 1));
    for (size_t at = 0; has_parts && at + sizeof(uint64_t) <= values.size; at += sizeof(uint64_t)) {
        uint64_t handle = (uint64_t)api_read_integer(values.bytes + at, sizeof handle, false);
        struct life *part = index_find(&lives->by_handle, object_key(clause->object_kind, handle));
        if (part && part->exists)
            join(family_of(life), family_of(part));
    }
}

// An executable graph leaves the family of the graph that it ran before.
static void follow_instance(struct lives *lives, const struct call *call,
                            const struct clause *clause) {
    struct life *instance = life_of(lives, handle_of(call, clause));
    uint64_t graph = operand_word(NULL, call, clause, 1);
    note(instance, call, 0);
    if (instance->family) {
        g_ptr_array_remove_fast(head_of(instance->family)->members, instance);
        g_rc_box_release_full(g_steal_pointer(&instance->family), clear_family);
    }
    if (graph)
        join(family_of(instance), family_of(life_of(lives, object_key(well_known.graph, graph))));
}

static void follow_call(struct lives *lives, const struct call *call) {
    const struct clause *creates = call_clause(call, CLAUSE_CREATES);
    if (creates) {
        struct life *life = life_of(lives, handle_of(call, creates));
        end_life(life);
        note(life, call, 0);
    }
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_DESTROYS)
            end_life(life_of(lives, handle_of(call, clause)));
        else if (clause->kind == CLAUSE_BACKEND && !call_is_work(call))
            follow_backend(lives, call, clause);
        else if (clause->kind == CLAUSE_INSTANTIATES)
            follow_instance(lives, call, clause);
        else if (clause->kind == CLAUSE_NODE)
            note(life_of(lives, object_key(well_known.graph, operand_word(NULL, call, clause, 8))),
                 call, call->number);
    }
}

static void follow_setting(struct lives *lives, const struct call *call) {
    const struct clause *set = call_clause(call, CLAUSE_SET);
    if (!lives->is_setting[call->index])
        lives->is_setting[call->index] = call_is_setting(call) ? 1 : -1;
    const struct clause *subject = set ? set : call_clause(call, CLAUSE_USES);
    if ((!set && lives->is_setting[call->index] < 0) || !subject ||
        call_has_clause(call, CLAUSE_BACKEND) || call_has_clause(call, CLAUSE_CREATES))
        return;
    uint64_t slot = set ? operand_word(NULL, call, set, 1) : setting_attribute(call);
    note(life_of(lives, handle_of(call, subject)), call, slot * 2 + call_succeeded(call));
}

static void follow_capture(struct lives *lives, const struct state *state,
                           const struct call *call) {
    if (!lives->capture && !state->streams.captures->len)
        return;
    if (!lives->capture)
        lives->capture = family_new();
    uint64_t key = key_of_call(call);
    if (call_is_work(call) || call_is_core(call))
        g_array_append_val(head_of(lives->capture)->keys, key);
    const struct clause *ends = call_succeeded(call) ? call_clause(call, CLAUSE_CAPTURED) : NULL;
    if (ends) {
        uint64_t graph = object_key(well_known.graph, operand_word(NULL, call, ends, 1));
        join(family_of(life_of(lives, graph)), head_of(lives->capture));
    }
    if (!state->streams.captures->len)
        g_rc_box_release_full(g_steal_pointer(&lives->capture), clear_family);
}

void lives_follow(struct lives *lives, const struct state *state, const struct call *call) {
    FOR_EACH_CALL (each, call)
        if (call_succeeded(each))
            follow_call(lives, each);
    follow_setting(lives, call);
    follow_capture(lives, state, call);
}

static void add_settings(const struct life *life, GHashTable *keys) {
    for (unsigned i = 0; i < life->settings->len; i++)
        g_hash_table_add(keys, KEY(g_array_index(life->settings, struct setting, i).key));
}

static void add_family(const struct family *family, GHashTable *keys) {
    for (unsigned i = 0; i < family->keys->len; i++)
        g_hash_table_add(keys, KEY(g_array_index(family->keys, uint64_t, i)));
    FOR_EACH (const struct life, member, family->members)
        add_settings(member, keys);
}

void lives_add_used(const struct lives *lives, const struct call *call, GHashTable *keys) {
    FOR_PART (clause, call, PART_USES) {
        const struct life *life = clause->kind == CLAUSE_USES
                                      ? index_find(&lives->by_handle, handle_of(call, clause))
                                      : NULL;
        if (life && life->family)
            add_family(head_of(life->family), keys);
        else if (life)
            add_settings(life, keys);
    }
}

void lives_add_all(const struct lives *lives, GHashTable *keys) {
    g_autoptr(GHashTable) families = g_hash_table_new(NULL, NULL);
    FOR_EACH_VALUE (const struct life, life, lives->by_handle.all) {
        add_settings(life, keys);
        if (life->family && g_hash_table_add(families, head_of(life->family)))
            add_family(head_of(life->family), keys);
    }
    if (lives->capture)
        add_family(head_of(lives->capture), keys);
}
