#include "analyzers/model/evaluate.h"

#include "analyzers/model/objects.h"

#define HUGE_VALUE ((value_t)1 << 120)

enum { MAX_FOLD = 4096 };

struct scope {
    const struct objects *objects;
    const struct call *call;
    value_t index;
};

static value_t compute(struct scope *scope, const struct expression *node);

static inline value_t value_of(struct scope *scope, uint32_t expression) {
    const struct expression *node = &contract_expressions[expression];
    return is_leaf(node) ? leaf_value(scope->call, node) : compute(scope, node);
}

__attribute__((noinline)) static value_t read_pointee(struct scope *scope,
                                                      const struct expression *node) {
    struct pointee pointee;
    value_t skip = value_of(scope, node->b);
    if (skip < 0 || !call_pointee(scope->call, node->a, 0, &pointee) ||
        skip + node->value + node->size > pointee.size)
        return UNKNOWN;
    return read_integer(pointee.bytes + (size_t)skip + node->value, node);
}

__attribute__((noinline)) static value_t read_property(struct scope *scope,
                                                       const struct expression *node) {
    value_t handle = value_of(scope, node->a);
    value_t key = value_of(scope, node->b);
    const struct object *object = objects_find(scope->objects, node->value, (uint64_t)handle);
    return object && !object->destroyed.stream && key != UNKNOWN ? object_get(object, (int64_t)key)
                                                                 : UNKNOWN;
}

static inline value_t combine(enum operation operation, value_t a, value_t b) {
    value_t product;
    if (a == UNKNOWN || b == UNKNOWN)
        return UNKNOWN;
    switch (operation) {
    case OP_ADD:
    case OP_SUM:
        return CLAMP(a + b, -HUGE_VALUE, HUGE_VALUE);
    case OP_SUBTRACT:
        return CLAMP(a - b, -HUGE_VALUE, HUGE_VALUE);
    case OP_MULTIPLY:
    case OP_PRODUCT:
        if (a == (int32_t)a && b == (int64_t)b)
            return a * b;
        if (__builtin_mul_overflow(a, b, &product))
            return (a < 0) == (b < 0) ? HUGE_VALUE : -HUGE_VALUE;
        return CLAMP(product, -HUGE_VALUE, HUGE_VALUE);
    case OP_DIVIDE:
        return b ? a / b : UNKNOWN;
    case OP_REMAINDER:
        return b ? a % b : UNKNOWN;
    case OP_BITS:
        return a & b;
    case OP_MIN:
    case OP_LEAST:
        return MIN(a, b);
    case OP_MAX:
        return MAX(a, b);
    case OP_EQUAL:
        return a == b;
    case OP_UNEQUAL:
        return a != b;
    case OP_LESS:
        return a < b;
    case OP_AT_MOST:
        return a <= b;
    case OP_GREATER:
        return a > b;
    case OP_AT_LEAST:
        return a >= b;
    default:
        return UNKNOWN;
    }
}

__attribute__((noinline)) static value_t fold(struct scope *scope, const struct expression *node) {
    value_t count = value_of(scope, node->a);
    value_t result = UNKNOWN;
    for (value_t i = 0; count <= MAX_FOLD && i < count; i++) {
        scope->index = i;
        value_t term = value_of(scope, node->b);
        result = i ? combine(node->operation, result, term) : term;
    }
    return result;
}

// One side can decide, even if the other is unknown.
static value_t logic(struct scope *scope, const struct expression *node) {
    bool deciding = node->operation == OP_OR;
    value_t a = value_of(scope, node->a);
    if (a != UNKNOWN && (a != 0) == deciding)
        return deciding;
    value_t b = value_of(scope, node->b);
    if (b != UNKNOWN && (b != 0) == deciding)
        return deciding;
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : !deciding;
}

static value_t compute(struct scope *scope, const struct expression *node) {
    value_t first;
    switch ((enum operation)node->operation) {
    case OP_POINTEE:
        return read_pointee(scope, node);
    case OP_PROPERTY:
        return read_property(scope, node);
    case OP_INDEX:
        return scope->index;
    case OP_SUM:
    case OP_PRODUCT:
    case OP_LEAST:
        return fold(scope, node);
    case OP_IF:
        first = value_of(scope, node->a);
        return first == UNKNOWN ? UNKNOWN : value_of(scope, first ? node->b : node->c);
    case OP_AND:
    case OP_OR:
        return logic(scope, node);
    default:
        first = value_of(scope, node->a);
        return combine(node->operation, first, value_of(scope, node->b));
    }
}

value_t evaluate_operation(const struct objects *objects, const struct call *call,
                           const struct expression *node) {
    return compute(&(struct scope){objects, call, UNKNOWN}, node);
}

const struct clause *call_clause(const struct call *call, enum clause_kind kind) {
    if (!call_has_clause(call, kind))
        return NULL;
    FOR_EACH_CLAUSE (clause, call)
        if (clause->kind == kind)
            return clause;
    return NULL;
}
