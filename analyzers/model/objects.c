#include "analyzers/model/tensors.h"
#include "analyzers/model/tracker.h"

enum { MOST_DESTROYED_KEPT = 4096 };

struct objects {
    struct index by_handle;
    GPtrArray *changed;
};

struct well_known well_known;

static inline uint64_t object_key(int64_t kind, uint64_t handle) {
    return handle ^ (uint64_t)kind << 55;
}

static inline void hold(const struct call **place, const struct call *kept) {
    call_release(*place);
    *place = kept;
}

void object_forget_properties(struct object *object) {
    object->property_count = 0;
    hold(&object->deferred, NULL);
}

static inline void empty(struct object *object) {
    object_forget_properties(object);
    hold(&object->setter, NULL);
    hold(&object->failed_setter, NULL);
    g_clear_pointer(&object->tensors, tensors_release);
    g_clear_pointer(&object->history, history_release);
}

static void free_object(void *object) {
    empty(object);
    g_free(((struct object *)object)->properties);
    g_free(object);
}

struct objects *objects_new(void) {
    struct objects *objects = g_new0(struct objects, 1);
    index_init(&objects->by_handle, free_object);
    return objects;
}

void objects_free(struct objects *objects) {
    g_hash_table_unref(objects->by_handle.all);
    g_clear_pointer(&objects->changed, g_ptr_array_unref);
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

GPtrArray *objects_changed(const struct objects *objects) {
    return objects->changed;
}

static inline struct object *note_change(struct objects *objects, struct object *object) {
    if (G_UNLIKELY(objects->changed) && object && !object->has_changed) {
        object->has_changed = true;
        g_ptr_array_add(objects->changed, object);
    }
    return object;
}

void objects_note_change(struct objects *objects, int64_t kind, uint64_t handle) {
    if (objects->changed)
        note_change(objects, objects_find(objects, kind, handle));
}

// In place of any that had this handle.
static struct object *create(struct objects *objects, int64_t kind, uint64_t handle) {
    struct object *object = objects_find(objects, kind, handle);
    if (object) {
        empty(object);
        object->created.track = object->destroyed.track = NULL;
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
    return object && !object->destroyed.track && key != UNKNOWN ? object_get(object, (int64_t)key)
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
    if (!object && handle && call_succeeded(call))
        object = create(objects, clause->object_kind, handle);
    return note_change(objects, object);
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
    return call->contract->can_defer && object && !call->parent && call_succeeded(call) &&
           (!object->deferred || object->deferred->contract == call->contract);
}

// Those that the call sets, which would hide its own.
static void drop_properties(struct object *object, const struct call *call) {
    FOR_PART (clause, call, PART_SETTINGS) {
        struct property *property = find_property(object, constant_key(clause));
        if (property)
            *property = object->properties[--object->property_count];
    }
}

static void apply_settings(struct objects *objects, const struct call *call) {
    const struct clause *const *settings = call->contract->parts[PART_SETTINGS];
    ptrdiff_t count = call->contract->parts[PART_SETTINGS + 1] - settings;
    struct object *object = object_to_set(objects, call, settings[0]);
    bool defers = may_defer(object, call);
    if (defers && object->property_count)
        drop_properties(object, call);
    if (defers && !call_overwrite(object->deferred, 1 + (object->setter == object->deferred), call))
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

static void destroy(struct object *object, const struct call *call) {
    empty(object);
    object->destroyed = call_mark(call);
}

// A reset destroys the device's streams and events, and the handles that had any.
static void reset(struct objects *objects, const struct call *call, uint64_t context) {
    FOR_EACH_VALUE (struct object, object, objects->by_handle.all)
        if (contract_object_kinds[object->kind].ends_at_reset && object->context == context &&
            !object->destroyed.track)
            destroy(object, call);
}

static void follow(struct step *step, const struct call *call) {
    struct objects *objects = step->state->objects;
    if (is_repeated_outside(call, CLAUSE_CREATES) || is_repeated_outside(call, CLAUSE_DESTROYS))
        return;
    FOR_PART (clause, call, PART_EFFECTS) {
        if (clause->kind == CLAUSE_RESETS && device_reset_by(step, call) >= 0)
            reset(objects, call, step->thread->context);
        if ((clause->kind != CLAUSE_CREATES && clause->kind != CLAUSE_DESTROYS) ||
            !call_succeeded(call))
            continue;
        uint64_t handle = operand_word(objects, call, clause, 0);
        struct object *object;
        if (clause->kind == CLAUSE_CREATES && handle) {
            object = note_change(objects, create(objects, clause->object_kind, handle));
            object->created = call_mark(call);
            object->context = step->thread->context;
        } else if ((object = objects_find(objects, clause->object_kind, handle))) {
            destroy(object, call);
        }
    }
    if (call_has_clause(call, CLAUSE_SET))
        apply_settings(objects, call);
    if (G_UNLIKELY(objects->changed) && call_has_clause(call, CLAUSE_CONFIGURES))
        note_change(objects,
                    objects_of_clause(objects, call, call_clause(call, CLAUSE_CONFIGURES)));
}

static int64_t object_kind_named(const char *name) {
    int64_t kind = 0;
    while (strcmp(contract_object_kinds[kind].name, name) != 0)
        kind++;
    return kind;
}

int64_t property_named(const char *name) {
    int64_t index = 0;
    while (strcmp(contract_properties[index], name) != 0)
        index++;
    return -1 - index;
}

__attribute__((constructor)) static void find_well_known(void) {
    well_known =
        (struct well_known){object_kind_named("CUstream_st"), object_kind_named("CUevent_st"),
                            object_kind_named("CUctx_st"),    object_kind_named("CUgraph_st"),
                            property_named("device"),         property_named("factor_bytes")};
}

void objects_size_factors(const struct objects *objects, const struct call *call) {
    if (!call->function->pointee_count)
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

static void init(struct state *state) {
    state->objects = objects_new();
    state->objects->changed = state->histories.use ? g_ptr_array_new() : NULL;
}

static void clear(struct state *state) {
    objects_free(state->objects);
}

static void begin(struct step *step) {
    objects_size_factors(step->state->objects, step->root);
}

// A descriptor that cannot be finalised is described all the same.
static void review(struct step *step) {
    if (call_has_clause(step->root, CLAUSE_BACKEND))
        backend_apply(step->state->objects, step->root, call_clause(step->root, CLAUSE_BACKEND));
}

static void forget(struct state *state, const struct call *call) {
    (void)call;
    objects_forget_all(state->objects);
}

static int compare_ends(const void *a, const void *b) {
    return COMPARE((*(struct object **)b)->destroyed.time_ns,
                   (*(struct object **)a)->destroyed.time_ns);
}

static void keep(const struct state *state, GHashTable *keys) {
    g_autoptr(GPtrArray) destroyed = g_ptr_array_new();
    g_autoptr(GPtrArray) histories = g_ptr_array_new();
    FOR_EACH_VALUE (struct object, object, state->objects->by_handle.all) {
        if (object->destroyed.track)
            g_ptr_array_add(destroyed, object);
        else if (object->history)
            g_ptr_array_add(histories, object->history);
    }
    histories_keep(histories, keys);
    g_ptr_array_sort(destroyed, compare_ends);
    for (unsigned i = 0; i < MIN(destroyed->len, MOST_DESTROYED_KEPT); i++) {
        keys_add_mark(keys, &((struct object *)destroyed->pdata[i])->created);
        keys_add_mark(keys, &((struct object *)destroyed->pdata[i])->destroyed);
    }
}

static bool is_undone_by(const struct state *state, const struct call *call) {
    const struct clause *clause =
        call_clause(call, call_has_clause(call, CLAUSE_CREATES) ? CLAUSE_CREATES : CLAUSE_DESTROYS);
    const struct object *object =
        clause && call_succeeded(call) ? objects_of_clause(state->objects, call, clause) : NULL;
    return object && object->created.track && !object->destroyed.track;
}

const struct tracker object_tracker = {
    .init = init,
    .clear = clear,
    .attends = FACTORS | CLAUSES(BACKEND),
    .begin = begin,
    .clauses =
        CLAUSES(CREATES) | CLAUSES(DESTROYS) | CLAUSES(SET) | CLAUSES(CONFIGURES) | CLAUSES(RESETS),
    .follow = follow,
    .review = review,
    .forget = forget,
    .keep = keep,
    .is_undone_by = is_undone_by,
};
