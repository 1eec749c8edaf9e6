#include "analyzers/model/tensors.h"

// cudnnBackendAttributeName_t, which is the same in cuDNN 8 and 9.
enum attribute {
    ENGINE_OF_CONFIGURATION = 300,
    PLAN_WORKSPACE_SIZE = 402,
    TENSOR_DATA_TYPE = 901,
    TENSOR_DIMENSIONS = 902,
    TENSOR_STRIDES = 903,
    TENSOR_VECTOR_COUNT = 904,
    TENSOR_UNIQUE_ID = 906,
    TENSOR_IS_VIRTUAL = 907,
    TENSOR_IS_BY_VALUE = 908,
    TENSOR_RAGGED_OFFSETS = 913,
    PACK_UNIQUE_IDS = 1000,
    PACK_POINTERS = 1001,
    PACK_WORKSPACE = 1003,
    PACK_OVERRIDDEN_IDS = 1010,
    ENGINE_NUMERICAL_NOTE = 1303,
    // Keys of our own.
    CONFIGURATION_OF_ENGINE = 1 << 20,
    USES_TENSOR_CORES,
};

enum { MAX_ELEMENTS = 64, MAX_TENSORS = 256, NOTE_TENSOR_CORE = 0 };

// An attribute's key holds its count, and these its elements.
static int64_t element_key(int64_t attribute, size_t index) {
    return attribute + ((int64_t)(index + 1) << 32);
}

static int64_t element(const struct object *object, enum attribute attribute, size_t index) {
    return (int64_t)object_get(object, element_key(attribute, index));
}

static size_t count_of(const struct object *object, enum attribute attribute) {
    return (size_t)object_get(object, attribute);
}

void tensors_release(struct tensors *tensors) {
    g_rc_box_release(tensors);
}

static const char *enum_name(const struct call *call, const struct api_type *type, int64_t value) {
    const struct api_member *member = api_find_member(call_api(call), type, value);
    return member ? api_string(call_api(call), member->name) : NULL;
}

static const char *attribute_name(const struct call *call) {
    const struct api_param *param = api_param(call_api(call), call->function->first_param + 1);
    return enum_name(call, api_type(call_api(call), param->type), call_integer(call, 1));
}

static int64_t type_bytes(const char *name) {
    static const struct {
        const char *name;
        int bytes;
    } widths[] = {{"FLOAT", 4},    {"INT32", 4}, {"DOUBLE", 8}, {"INT64", 8},    {"HALF", 2},
                  {"BFLOAT16", 2}, {"INT8", 1},  {"UINT8", 1},  {"FP8_E4M3", 1}, {"FP8_E5M2", 1}};
    for (size_t i = 0; name && g_str_has_prefix(name, "CUDNN_DATA_") && i < G_N_ELEMENTS(widths);
         i++)
        if (strcmp(name + strlen("CUDNN_DATA_"), widths[i].name) == 0)
            return widths[i].bytes;
    return 0;
}

// The type's name is kept as a property, since only the call that sets it has the enum at hand.
static void describe_tensor(struct object *object) {
    struct tensor tensor = {
        .type_name = (const char *)(uintptr_t)object_get(object, element_key(TENSOR_DATA_TYPE, 1)),
        .uid = element(object, TENSOR_UNIQUE_ID, 0),
        .is_on_host = element(object, TENSOR_IS_BY_VALUE, 0),
        .rank = (unsigned)MIN(count_of(object, TENSOR_DIMENSIONS), MAX_TENSOR_RANK),
    };
    tensor.is_float32 = g_strcmp0(tensor.type_name, "CUDNN_DATA_FLOAT") == 0;
    g_snprintf(tensor.title, sizeof tensor.title, "tensor %" G_GINT64_FORMAT, tensor.uid);
    value_t span = 1;
    for (unsigned i = 0; i < tensor.rank; i++) {
        tensor.sizes[i] = element(object, TENSOR_DIMENSIONS, i);
        tensor.strides[i] = element(object, TENSOR_STRIDES, i);
        span += (value_t)CLAMP(tensor.sizes[i] - 1, 0, INT64_MAX >> 8) *
                CLAMP(tensor.strides[i], 0, INT64_MAX >> 8);
    }
    if (!element(object, TENSOR_IS_VIRTUAL, 0) && !element(object, TENSOR_IS_BY_VALUE, 0) &&
        element(object, TENSOR_VECTOR_COUNT, 0) <= 1 && !count_of(object, TENSOR_RAGGED_OFFSETS))
        tensor.bytes = (int64_t)MIN(span * type_bytes(tensor.type_name), INT64_MAX);
    g_clear_pointer(&object->tensors, tensors_release);
    object->tensors = g_rc_box_alloc(sizeof(struct tensors) + sizeof tensor);
    object->tensors->count = 1;
    object->tensors->tensors[0] = tensor;
}

static void inherit(struct object *heir, const struct object *source, const struct call *call) {
    const struct tensors *own = heir->tensors;
    struct tensors *added = source->tensors;
    if (object_get(source, USES_TENSOR_CORES) != UNKNOWN)
        object_set(heir, USES_TENSOR_CORES, true);
    if (!added || own == added || (own && own->count + added->count > MAX_TENSORS))
        return;
    if (!own && added->tensors[0].role) {
        heir->tensors = g_rc_box_acquire(added);
        return;
    }
    unsigned count = own ? own->count : 0;
    struct tensors *all =
        g_rc_box_alloc(sizeof *all + (count + added->count) * sizeof *all->tensors);
    if (own)
        memcpy(all->tensors, own->tensors, count * sizeof *all->tensors);
    for (unsigned i = 0; i < added->count; i++, count++) {
        all->tensors[count] = added->tensors[i];
        if (!all->tensors[count].role)
            all->tensors[count].role = attribute_name(call);
    }
    all->count = count;
    g_clear_pointer(&heir->tensors, tensors_release);
    heir->tensors = all;
}

// Tensors pass from what is set to its holder, and from a holder to what is fetched from it.
static void relate(struct object *holder, struct object *part, const struct call *call,
                   int64_t attribute, bool is_fetched) {
    if (!is_fetched) {
        inherit(holder, part, call);
        return;
    }
    g_clear_pointer(&part->tensors, tensors_release);
    object_forget_properties(part);
    inherit(part, holder, call);
    if (attribute == ENGINE_OF_CONFIGURATION)
        object_set(part, CONFIGURATION_OF_ENGINE, holder->handle);
}

static void note_tensor_cores(struct objects *objects, struct object *engine) {
    struct object *configuration =
        objects_find(objects, engine->kind, (uint64_t)object_get(engine, CONFIGURATION_OF_ENGINE));
    object_set(engine, USES_TENSOR_CORES, true);
    if (!configuration)
        return;
    object_set(configuration, USES_TENSOR_CORES, true);
    objects_note_change(objects, configuration->kind, configuration->handle);
}

static void apply_attribute(struct objects *objects, struct object *object, const struct call *call,
                            int64_t attribute) {
    struct pointee values;
    if (!call_pointee(call, call->function->param_count - 1U, 0, &values) || !values.type->size)
        return;
    size_t count = values.size / values.type->size;
    bool are_descriptors = values.type->kind == TYPE_HANDLE;
    object_set(object, attribute, MIN(count, MAX_ELEMENTS));
    for (size_t i = 0; i < count; i++) {
        int64_t value =
            api_read_integer(values.bytes + i * values.type->size, values.type->size, true);
        struct object *part =
            are_descriptors ? objects_find(objects, object->kind, (uint64_t)value) : NULL;
        if (part && values.form->is_output)
            objects_note_change(objects, part->kind, part->handle);
        if (part && part != object)
            relate(object, part, call, attribute, values.form->is_output);
        else if (!are_descriptors && i < MAX_ELEMENTS)
            object_set(object, element_key(attribute, i), value);
        if (attribute == ENGINE_NUMERICAL_NOTE && value == NOTE_TENSOR_CORE)
            note_tensor_cores(objects, object);
        if (attribute == TENSOR_DATA_TYPE && values.type->kind == TYPE_ENUM && count == 1)
            object_set(object, element_key(attribute, 1),
                       (uintptr_t)enum_name(call, values.type, value));
        else if (attribute == TENSOR_DATA_TYPE)
            object_set(object, element_key(attribute, 1), 0);
    }
}

void backend_apply(struct objects *objects, const struct call *call, const struct clause *clause) {
    struct object *object = objects_of_clause(objects, call, clause);
    if (!object || clause->operands[2])
        return;
    objects_note_change(objects, object->kind, object->handle);
    if (clause->operands[1] && call_succeeded(call))
        apply_attribute(objects, object, call, (int32_t)operand(objects, call, clause, 1));
    else if (!clause->operands[1] && count_of(object, TENSOR_DIMENSIONS))
        describe_tensor(object);
}

// Its shape in the plan is then only the largest that it may have.
static bool is_overridden(const struct object *pack, int64_t uid) {
    for (size_t i = 0; i < count_of(pack, PACK_OVERRIDDEN_IDS); i++)
        if (element(pack, PACK_OVERRIDDEN_IDS, i) == uid)
            return true;
    return false;
}

unsigned backend_buffers(const struct objects *objects, const struct call *call,
                         const struct clause *clause, struct backend_buffer *buffers,
                         unsigned most) {
    const struct object *plan = objects_of_clause(objects, call, clause);
    const struct object *pack =
        objects_find(objects, clause->object_kind, operand_word(objects, call, clause, 2));
    unsigned count = 0;
    if (!plan || !pack || !plan->tensors)
        return 0;
    if (element(plan, PLAN_WORKSPACE_SIZE, 0) > 0)
        buffers[count++] = (struct backend_buffer){NULL, (uint64_t)element(pack, PACK_WORKSPACE, 0),
                                                   element(plan, PLAN_WORKSPACE_SIZE, 0)};
    size_t given = MIN(count_of(pack, PACK_UNIQUE_IDS), count_of(pack, PACK_POINTERS));
    for (size_t i = 0; i < given && count < most; i++) {
        const struct tensor *tensor = plan->tensors->tensors;
        const struct tensor *end = tensor + plan->tensors->count;
        int64_t uid = element(pack, PACK_UNIQUE_IDS, i);
        while (tensor < end && tensor->uid != uid)
            tensor++;
        if (tensor < end && !is_overridden(pack, uid) && (tensor->bytes || tensor->is_on_host))
            buffers[count++] = (struct backend_buffer){
                tensor, (uint64_t)element(pack, PACK_POINTERS, i), tensor->bytes};
    }
    return count;
}

// Float32 tensors on tensor cores mean TF32.
static bool backend_uses_tf32(const struct objects *objects, const struct call *call,
                              const struct clause *clause) {
    const struct object *plan =
        clause->operands[2] ? objects_of_clause(objects, call, clause) : NULL;
    if (!plan || !plan->tensors || object_get(plan, USES_TENSOR_CORES) == UNKNOWN)
        return false;
    for (unsigned i = 0; i < plan->tensors->count; i++)
        if (!plan->tensors->tensors[i].is_float32)
            return false;
    return true;
}

bool call_allows_tf32(const struct objects *objects, const struct call *call) {
    FOR_PART (clause, call, PART_EFFECTS)
        if (clause->kind == CLAUSE_TF32
                ? clause_applies(objects, call, clause)
                : clause->kind == CLAUSE_BACKEND && backend_uses_tf32(objects, call, clause))
            return true;
    return false;
}
