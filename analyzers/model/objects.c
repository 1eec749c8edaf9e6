#include "analyzers/model/objects.h"

#include "analyzers/model/index.h"
#include "analyzers/model/tensors.h"

struct objects {
    struct index by_handle;
};

struct well_known well_known;

__attribute__((constructor)) static void find_well_known(void) {
    well_known =
        (struct well_known){object_kind_named("CUstream_st"), object_kind_named("CUevent_st"),
                            object_kind_named("CUctx_st"),    object_kind_named("CUgraph_st"),
                            property_named("device"),         property_named("factor_bytes")};
}

GHashTable *objects_all(const struct objects *objects) {
    return objects->by_handle.all;
}

static inline void hold(const struct call **place, const struct call *kept) {
    call_release(*place);
    *place = kept;
}

void object_forget_properties(struct object *object) {
    object->property_count = 0;
    hold(&object->deferred, NULL);
}

static inline void clear(struct object *object) {
    object_forget_properties(object);
    hold(&object->setter, NULL);
    hold(&object->failed_setter, NULL);
    g_clear_pointer(&object->tensors, tensors_release);
}

static void free_object(void *object) {
    clear(object);
    g_free(((struct object *)object)->properties);
    g_free(object);
}

struct objects *objects_new(void) {
    struct objects *objects = g_new(struct objects, 1);
    index_init(&objects->by_handle, free_object);
    return objects;
}

void objects_free(struct objects *objects) {
    g_hash_table_unref(objects->by_handle.all);
    g_free(objects);
}

void objects_forget_all(struct objects *objects) {
    g_hash_table_unref(objects->by_handle.all);
    index_init(&objects->by_handle, free_object);
}

inline struct object *objects_find(const struct objects *objects, int64_t kind, uint64_t handle) {
    return objects && handle ? index_find(&objects->by_handle, object_key(kind, handle)) : NULL;
}

struct object *objects_of_clause(const struct objects *objects, const struct call *call,
                                 const struct clause *clause) {
    return objects_find(objects, clause->object_kind, operand_word(objects, call, clause, 0));
}

struct object *objects_create(struct objects *objects, int64_t kind, uint64_t handle) {
    struct object *object = objects_find(objects, kind, handle);
    if (object) {
        clear(object);
        object->created.stream = object->destroyed.stream = NULL;
        return object;
    }
    object = g_new0(struct object, 1);
    object->kind = kind;
    object->handle = handle;
    index_set(&objects->by_handle, object_key(kind, handle), object);
    return object;
}

static inline struct property *find_property(const struct object *object, int64_t key) {
    for (unsigned i = 0; i < object->property_count; i++)
        if (object->properties[i].key == key)
            return &object->properties[i];
    return NULL;
}

static int64_t constant_key(const struct clause *setting) {
    return contract_expressions[setting->operands[1]].value;
}

value_t object_get(const struct object *object, int64_t key) {
    const struct property *property = find_property(object, key);
    if (property)
        return property->value;
    // Of two settings of one property, the later counts.
    const struct contract *contract = object->deferred ? object->deferred->contract : NULL;
    if (contract)
        for (const struct clause *const *at = contract->parts[PART_SETTINGS + 1];
             at-- != contract->parts[PART_SETTINGS];)
            if (constant_key(*at) == key)
                return operand(NULL, object->deferred, *at, 2);
    return UNKNOWN;
}

value_t objects_property(const struct objects *objects, int64_t kind, uint64_t handle,
                         value_t key) {
    const struct object *object = objects_find(objects, kind, handle);
    return object && !object->destroyed.stream && key != UNKNOWN ? object_get(object, (int64_t)key)
                                                                 : UNKNOWN;
}

void object_set(struct object *object, int64_t key, value_t value) {
    struct property *property = find_property(object, key);
    if (!property && object->property_count == object->property_capacity) {
        object->property_capacity = 2 * object->property_capacity + 2;
        object->properties =
            g_renew(struct property, object->properties, object->property_capacity);
    }
    *(property ? property : &object->properties[object->property_count++]) =
        (struct property){key, value};
}

// The object that a setting is about. One whose creation was not seen comes to be known by it.
static struct object *object_to_set(struct objects *objects, const struct call *call,
                                    const struct clause *clause) {
    uint64_t handle = operand_word(objects, call, clause, 0);
    struct object *object = objects_find(objects, clause->object_kind, handle);
    return !object && handle && call_succeeded(call)
               ? objects_create(objects, clause->object_kind, handle)
               : object;
}

static void apply_setting(struct objects *objects, struct object *object, const struct call *call,
                          const struct clause *clause) {
    value_t key = operand(objects, call, clause, 1);
    if (object && key != UNKNOWN)
        object_set(object, (int64_t)key,
                   call_succeeded(call) ? operand(objects, call, clause, 2) : UNKNOWN);
}

// Most properties of a descriptor are never asked for, so its last setting is kept as it is.
static bool may_defer(const struct object *object, const struct call *call) {
    return call->contract->can_defer && object && !object->property_count && !call->parent &&
           call_succeeded(call) &&
           (!object->deferred || object->deferred->contract == call->contract);
}

static void apply_settings(struct objects *objects, const struct call *call) {
    const struct clause *const *settings = call->contract->parts[PART_SETTINGS];
    ptrdiff_t count = call->contract->parts[PART_SETTINGS + 1] - settings;
    struct object *object = object_to_set(objects, call, settings[0]);
    bool defers = may_defer(object, call);
    if (defers)
        hold(&object->deferred, call_keep(call));
    for (ptrdiff_t i = 0; !defers && i < count; i++) {
        if (i && settings[i]->operands[0] != settings[i - 1]->operands[0])
            object = object_to_set(objects, call, settings[i]);
        apply_setting(objects, object, call, settings[i]);
    }
    if (!object || call->parent)
        return;
    hold(&object->failed_setter, call_failed(call) ? call_keep(call) : NULL);
    // A handle's creation sets its defaults, which say nothing about the work.
    if (count > 1 && call_succeeded(call) && call->function->param_count > 2)
        hold(&object->setter, defers ? call_acquire(object->deferred) : call_keep(call));
}

void objects_apply(struct objects *objects, const struct call *call, uint64_t place) {
    FOR_PART (clause, call, PART_EFFECTS) {
        if ((clause->kind != CLAUSE_CREATES && clause->kind != CLAUSE_DESTROYS) ||
            !call_succeeded(call))
            continue;
        uint64_t handle = operand_word(objects, call, clause, 0);
        struct object *object;
        if (clause->kind == CLAUSE_CREATES && handle) {
            object = objects_create(objects, clause->object_kind, handle);
            object->created = call_mark(call);
            object->place = place;
        } else if ((object = objects_find(objects, clause->object_kind, handle))) {
            clear(object);
            object->destroyed = call_mark(call);
        }
    }
    if (call_has_clause(call, CLAUSE_SET))
        apply_settings(objects, call);
}

void objects_reset(struct objects *objects, const struct call *call, uint64_t place) {
    static const char *const kinds[] = {"CUstream_st", "CUevent_st",    "CUgraphExec_st",
                                        "CUmod_st",    "cublasContext", "cudnnContext"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        int64_t kind = object_kind_named(kinds[i]);
        FOR_EACH_VALUE (struct object, object, objects->by_handle.all)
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

void objects_size_factors(const struct objects *objects, const struct call *call) {
    if (!call->function->capture_count)
        return;
    FOR_PART (clause, call, PART_USES) {
        const struct object *object =
            clause->kind == CLAUSE_USES ? objects_of_clause(objects, call, clause) : NULL;
        value_t bytes = object ? object_get(object, well_known.factor_bytes) : UNKNOWN;
        if (bytes != UNKNOWN) {
            ((struct call *)call)->factor_bytes = (uint8_t)bytes;
            return;
        }
    }
}

void objects_follow_factors(struct objects *objects, const struct call *call) {
    objects_size_factors(objects, call);
    FOR_PART (clause, call, PART_SETTINGS)
        if (constant_key(clause) == well_known.factor_bytes)
            apply_setting(objects, object_to_set(objects, call, clause), call, clause);
}
