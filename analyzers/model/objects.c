#include "analyzers/model/objects.h"

#include "analyzers/model/tensors.h"

struct objects {
    GHashTable *by_handle;
};

static void *key_of(int64_t kind, uint64_t handle) {
    return KEY(handle ^ (uint64_t)kind << 55);
}

static void clear(struct object *object) {
    g_array_set_size(object->properties, 0);
    g_clear_pointer(&object->setter, call_release);
    g_clear_pointer(&object->failed_setter, call_release);
    g_clear_pointer(&object->tensors, tensors_release);
}

static void free_object(void *object) {
    clear(object);
    g_array_unref(((struct object *)object)->properties);
    g_free(object);
}

struct objects *objects_new(void) {
    struct objects *objects = g_new(struct objects, 1);
    objects->by_handle = g_hash_table_new_full(hash_number, NULL, NULL, free_object);
    return objects;
}

void objects_free(struct objects *objects) {
    g_hash_table_unref(objects->by_handle);
    g_free(objects);
}

struct object *objects_find(const struct objects *objects, int64_t kind, uint64_t handle) {
    return objects && handle ? g_hash_table_lookup(objects->by_handle, key_of(kind, handle)) : NULL;
}

struct object *objects_of_clause(const struct objects *objects, const struct call *call,
                                 const struct clause *clause) {
    return objects_find(objects, clause->object_kind, operand_word(objects, call, clause, 0));
}

struct object *objects_create(struct objects *objects, int64_t kind, uint64_t handle) {
    struct object *object = g_hash_table_lookup(objects->by_handle, key_of(kind, handle));
    if (object) {
        clear(object);
        object->created = object->destroyed = (struct call_mark){0};
        return object;
    }
    object = g_new0(struct object, 1);
    object->kind = kind;
    object->handle = handle;
    object->properties = g_array_new(FALSE, FALSE, sizeof(struct property));
    g_hash_table_insert(objects->by_handle, key_of(kind, handle), object);
    return object;
}

static struct property *find_property(const struct object *object, int64_t key) {
    struct property *properties = (struct property *)object->properties->data;
    for (unsigned i = 0; i < object->properties->len; i++)
        if (properties[i].key == key)
            return &properties[i];
    return NULL;
}

value_t object_get(const struct object *object, int64_t key) {
    const struct property *property = find_property(object, key);
    return property ? property->value : UNKNOWN;
}

void object_set(struct object *object, int64_t key, value_t value) {
    struct property *property = find_property(object, key);
    if (property)
        property->value = value;
    else
        g_array_append_vals(object->properties, &(struct property){key, value}, 1);
}

static void keep_in(const struct call **place, const struct call *call) {
    call_release(*place);
    *place = call ? call_keep(call) : NULL;
}

// Returns the object, if it was set.
static struct object *apply_set(struct objects *objects, const struct call *call,
                                const struct clause *clause, struct object *last) {
    uint64_t handle = operand_word(objects, call, clause, 0);
    struct object *object =
        last && last->handle == handle ? last : objects_find(objects, clause->object_kind, handle);
    value_t key = operand(objects, call, clause, 1);
    if (!object && handle && call_succeeded(call))
        object = objects_create(objects, clause->object_kind, handle);
    if (object && key != UNKNOWN)
        object_set(object, (int64_t)key,
                   call_succeeded(call) ? operand(objects, call, clause, 2) : UNKNOWN);
    return object;
}

void objects_apply(struct objects *objects, const struct call *call, uint64_t place) {
    struct object *set = NULL;
    unsigned set_count = 0;
    // Creation comes first, whatever the order of the annotations.
    const struct clause *creates = call_succeeded(call) ? call_clause(call, CLAUSE_CREATES) : NULL;
    uint64_t handle = creates ? operand_word(objects, call, creates, 0) : 0;
    if (handle) {
        struct object *object = objects_create(objects, creates->object_kind, handle);
        object->created = call_mark(call);
        object->place = place;
    }
    FOR_EACH_CLAUSE (clause, call) {
        if (clause->kind == CLAUSE_SET) {
            set = apply_set(objects, call, clause, set);
            set_count++;
        } else if (clause->kind == CLAUSE_DESTROYS && call_succeeded(call)) {
            struct object *object = objects_of_clause(objects, call, clause);
            if (object) {
                clear(object);
                object->destroyed = call_mark(call);
            }
        }
    }
    if (!set || call->parent)
        return;
    keep_in(&set->failed_setter, call_failed(call) ? call : NULL);
    // A handle's creation sets its defaults, which say nothing about the work.
    if (set_count > 1 && call_succeeded(call) && call->function->param_count > 2)
        keep_in(&set->setter, call);
}

void objects_reset(struct objects *objects, const struct call *call, uint64_t place) {
    static const char *const kinds[] = {"CUstream_st", "CUevent_st",    "CUgraphExec_st",
                                        "CUmod_st",    "cublasContext", "cudnnContext"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        int64_t kind = object_kind_named(kinds[i]);
        FOR_EACH_VALUE (struct object, object, objects->by_handle)
            if (object->kind == kind && object->place == place && !object->destroyed.stream)
                object->destroyed = call_mark(call);
    }
}

static int64_t index_of(const char *const *names, const char *name) {
    int64_t index = 0;
    while (names[index] && strcmp(names[index], name) != 0)
        index++;
    g_assert(names[index]);
    return index;
}

int64_t object_kind_named(const char *name) {
    return index_of(contract_object_kinds, name);
}

int64_t property_named(const char *name) {
    return -1 - index_of(contract_properties, name);
}

static int64_t factor_key(void) {
    static int64_t key;
    if (!key)
        key = property_named("factor_bytes");
    return key;
}

void objects_apply_factors(struct objects *objects, const struct call *call) {
    if (!call_has_clause(call, CLAUSE_SET))
        return;
    FOR_EACH_CLAUSE (clause, call)
        if (clause->kind == CLAUSE_SET &&
            contract_expressions[clause->operands[1]].value == factor_key())
            apply_set(objects, call, clause, NULL);
}

unsigned objects_factor_bytes(const struct objects *objects, const struct call *call) {
    int64_t key = factor_key();
    FOR_EACH_CLAUSE (clause, call) {
        const struct object *object =
            clause->kind == CLAUSE_USES ? objects_of_clause(objects, call, clause) : NULL;
        if (object && object_get(object, key) != UNKNOWN)
            return (unsigned)object_get(object, key);
    }
    return 0;
}
