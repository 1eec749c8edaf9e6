#include "analyzers/replay/reference.h"

#include "analyzers/model/history.h"
#include "analyzers/model/operands.h"
#include "analyzers/model/tensors.h"

struct source {
    const struct objects *objects;
    const struct call *call;
    const GPtrArray *steps;
    struct operand operands[MAX_OPERANDS];
    unsigned operand_count;
    bool is_unsupported;
};

static int64_t integer(const struct call *call, const char *name, int64_t otherwise) {
    int param = call_find_param(call, name);
    return param < 0 ? otherwise : call_integer(call, (unsigned)param);
}

static double real_number(struct source *source, const uint8_t *bytes, size_t size) {
    float single = 0;
    double wide = 0;
    source->is_unsupported |= !bytes || (size != sizeof single && size != sizeof wide);
    if (!source->is_unsupported)
        memcpy(size == sizeof single ? (void *)&single : &wide, bytes, size);
    return wide + single;
}

static double factor(struct source *source, const char *name) {
    struct pointee value = {0};
    int param = call_find_param(source->call, name);
    if (param < 0 || !call_pointee(source->call, (unsigned)param, 0, &value) ||
        (value.type->kind != TYPE_SCALAR && value.type->kind != TYPE_FLOAT))
        return real_number(source, NULL, 0);
    size_t size = value.type->kind == TYPE_SCALAR ? source->call->factor_bytes : value.type->size;
    return real_number(source, size <= value.size ? value.bytes : NULL, size);
}

// Refuses a view that does not span exactly its operand, which also rules out complex numbers.
static struct view view_of(struct source *source, const char *name, struct view view) {
    value_t span = 1;
    for (int i = 0; i < 4; i++) {
        source->is_unsupported |=
            view.sizes[i] < 1 || view.sizes[i] > INT32_MAX || view.strides[i] < 0;
        span += (value_t)CLAMP(view.sizes[i] - 1, 0, INT32_MAX) * view.strides[i];
    }
    for (const struct operand *each = source->operands;
         each < source->operands + source->operand_count; each++) {
        if (strcmp(each->name, name) == 0 && is_floating(each->format) &&
            span * format_bytes(each->format) == each->bytes) {
            view.address = each->address;
            view.format = each->format;
            return view;
        }
    }
    source->is_unsupported = true;
    return view;
}

// Column-major, unless it is transposed.
static struct view matrix(int64_t batches, int64_t stride, int64_t rows, int64_t columns,
                          int64_t ld, bool is_transposed) {
    return (struct view){0,
                         {batches, 1, rows, columns},
                         {stride, 0, is_transposed ? ld : 1, is_transposed ? 1 : ld},
                         0};
}

static struct reference of_gemm(struct source *source) {
    const struct call *call = source->call;
    int64_t m = integer(call, "m", 0);
    int64_t n = integer(call, "n", 0);
    int64_t k = integer(call, "k", 0);
    int64_t batches = integer(call, "batchCount", 1);
    struct view c =
        view_of(source, "C",
                matrix(batches, integer(call, "strideC", 0), m, n, integer(call, "ldc", 0), false));
    return (struct reference){
        .kind = REFERENCE_PRODUCT,
        .a = view_of(source, "A",
                     matrix(batches, integer(call, "strideA", 0), m, k, integer(call, "lda", 0),
                            integer(call, "transa", 0))),
        .b = view_of(source, "B",
                     matrix(batches, integer(call, "strideB", 0), k, n, integer(call, "ldb", 0),
                            integer(call, "transb", 0))),
        .c = c,
        .result = c,
        .alpha = factor(source, "alpha"),
        .beta = factor(source, "beta")};
}

// What the call's descriptor `name` holds under a key; zero if that is not known.
static int64_t setting(const struct source *source, const char *name, int64_t key) {
    FOR_EACH_CLAUSE (clause, source->call) {
        const struct object *object =
            clause->kind == CLAUSE_USES && strcmp(clause->subject, name) == 0
                ? objects_of_clause(source->objects, source->call, clause)
                : NULL;
        if (object)
            return (int64_t)object_get(object, key);
    }
    return 0;
}

static int64_t named(const struct source *source, const char *name, const char *property) {
    return setting(source, name, property_named(property));
}

static struct view lt_matrix(struct source *source, const char *name, const char *layout,
                             bool is_transposed) {
    enum { ORDER = 1, ROWS, COLUMNS, LD, BATCHES, STRIDE }; // cublasLtMatrixLayoutAttribute_t
    return view_of(source, name,
                   matrix(setting(source, layout, BATCHES), setting(source, layout, STRIDE),
                          setting(source, layout, is_transposed ? COLUMNS : ROWS),
                          setting(source, layout, is_transposed ? ROWS : COLUMNS),
                          setting(source, layout, LD),
                          is_transposed != (setting(source, layout, ORDER) != 0)));
}

static struct reference of_lt_matmul(struct source *source) {
    enum { TRANSA = 3, TRANSB, EPILOGUE = 7, NO_EPILOGUE = 1 }; // cublasLtMatmulDescAttributes_t
    struct reference reference = {
        .kind = REFERENCE_PRODUCT,
        .a = lt_matrix(source, "A", "Adesc", setting(source, "computeDesc", TRANSA)),
        .b = lt_matrix(source, "B", "Bdesc", setting(source, "computeDesc", TRANSB)),
        .result = lt_matrix(source, "D", "Ddesc", false),
        .alpha = factor(source, "alpha"),
        .beta = factor(source, "beta")};
    reference.c = reference.beta != 0 ? lt_matrix(source, "C", "Cdesc", false) : reference.result;
    source->is_unsupported |= setting(source, "computeDesc", EPILOGUE) > NO_EPILOGUE;
    return reference;
}

static struct view legacy_tensor(struct source *source, const char *name, const char *descriptor,
                                 const char *first) {
    const char *const sizes[] = {first, "c", "h", "w"};
    static const char *const strides[] = {"n_stride", "c_stride", "h_stride", "w_stride"};
    struct view view = {0};
    for (int i = 0; i < 4; i++) {
        view.sizes[i] = named(source, descriptor, sizes[i]);
        view.strides[i] = named(source, descriptor, strides[i]);
    }
    return view_of(source, name, view);
}

static struct reference of_legacy(struct source *source, enum reference_kind kind) {
    struct view y = legacy_tensor(source, "y", "yDesc", "n");
    struct reference reference = {
        legacy_tensor(source, "x", "xDesc", "n"),
        y,
        y,
        y,
        factor(source, "alpha"),
        factor(source, "beta"),
        .kind = kind,
        .padding = {named(source, "convDesc", "pad_h"), named(source, "convDesc", "pad_w")},
        .step = {named(source, "convDesc", "step_h"), named(source, "convDesc", "step_w")},
        .dilation = {named(source, "convDesc", "dilation_h"),
                     named(source, "convDesc", "dilation_w")},
        .flips_filter = named(source, "convDesc", "mode") == 0,
        .activation = (int)named(source, "activationDesc", "mode")};
    int64_t coefficient = named(source, "activationDesc", "coefficient");
    memcpy(&reference.coefficient, &coefficient, sizeof coefficient);
    if (kind == REFERENCE_CONVOLUTION)
        reference.b = legacy_tensor(source, "w", "wDesc", "k");
    source->is_unsupported |= reference.activation < 0 || reference.activation >= ACTIVATION_COUNT;
    return reference;
}

// The values of the slice's setting of an attribute.
static const uint8_t *backend_setting(struct source *source, int attribute, size_t *size) {
    struct pointee values = {0};
    FOR_EACH (const struct act, step, source->steps)
        if (strcmp(call_name(step->call), "cudnnBackendSetAttribute") == 0 &&
            call_integer(step->call, 1) == attribute)
            call_pointee(step->call, 4, 0, &values);
    source->is_unsupported |= !values.bytes || (*size && values.size != *size);
    *size = values.size;
    return source->is_unsupported ? NULL : values.bytes;
}

static struct reference of_backend(struct source *source, const struct clause *clause) {
    // cudnnBackendAttributeName_t
    enum { MODE = 101, DILATIONS, STEPS, PADDINGS = 105, ALPHA = 700, BETA };
    struct reference reference = {.kind = REFERENCE_CONVOLUTION};
    const struct object *plan = objects_of_clause(source->objects, source->call, clause);
    source->is_unsupported = !plan || !plan->tensors || plan->tensors->count != 3;
    for (unsigned i = 0; !source->is_unsupported && i < 3; i++) {
        const struct tensor *tensor = &plan->tensors->tensors[i];
        struct view view = {0};
        source->is_unsupported =
            tensor->rank != 4 || !tensor->role || !strstr(tensor->role, "CONVOLUTION_FORWARD_");
        memcpy(view.sizes, tensor->sizes, sizeof view.sizes);
        memcpy(view.strides, tensor->strides, sizeof view.strides);
        const char *role = source->is_unsupported ? "" : strrchr(tensor->role, '_') + 1;
        *(*role == 'X'   ? &reference.a
          : *role == 'W' ? &reference.b
                         : &reference.result) = view_of(source, role, view);
    }
    struct {
        int attribute;
        void *to;
        size_t size;
    } parts[] = {{MODE, &reference.flips_filter, sizeof(int)},
                 {DILATIONS, reference.dilation, sizeof reference.dilation},
                 {STEPS, reference.step, sizeof reference.step},
                 {PADDINGS, reference.padding, sizeof reference.padding}};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        const uint8_t *values = backend_setting(source, parts[i].attribute, &parts[i].size);
        if (values)
            memcpy(parts[i].to, values, parts[i].size);
    }
    for (int attribute = ALPHA; attribute <= BETA; attribute++) {
        size_t size = 0;
        const uint8_t *value = backend_setting(source, attribute, &size);
        *(attribute == ALPHA ? &reference.alpha : &reference.beta) =
            real_number(source, value, size);
    }
    reference.flips_filter = !reference.flips_filter;
    reference.c = reference.result;
    return reference;
}

struct reference reference_of(const struct objects *objects, const struct call *call,
                              const GPtrArray *steps) {
    struct source source = {.objects = objects, .call = call, .steps = steps};
    struct reference reference = {0};
    const char *name = call_name(call);
    source.operand_count = call_operands(objects, call, source.operands);
    if (!call_succeeded(call))
        return reference;
    if (call_has_clause(call, CLAUSE_MULTIPLIES))
        reference = of_gemm(&source);
    else if (strcmp(name, "cublasLtMatmul") == 0)
        reference = of_lt_matmul(&source);
    else if (strcmp(name, "cudnnConvolutionForward") == 0)
        reference = of_legacy(&source, REFERENCE_CONVOLUTION);
    else if (strcmp(name, "cudnnActivationForward") == 0)
        reference = of_legacy(&source, REFERENCE_ACTIVATION);
    else if (strcmp(name, "cudnnBackendExecute") == 0)
        reference = of_backend(&source, call_clause(call, CLAUSE_BACKEND));
    return source.is_unsupported ? (struct reference){0} : reference;
}
