// The operations of the annotations' expressions. The build compiles each expression into a
// function made of these.
#pragma once

#include "analyzers/model/objects.h"

#define HUGE_VALUE ((value_t)1 << 120)

enum { MAX_FOLD = 4096 };

#define PARAMETERS                                                                                 \
    G_GNUC_UNUSED const struct objects *objects, G_GNUC_UNUSED const struct call *call
#define EXPRESSION(number, value)                                                                  \
    static inline value_t expression_##number(PARAMETERS) {                                        \
        return value;                                                                              \
    }
#define VALUE(number) expression_##number(objects, call)
#define EVALUATOR(number) [number] = expression_##number

#define TABLE(number, cases)                                                                       \
    static value_t table_##number(value_t key) {                                                   \
        switch (key == (int64_t)key ? (int64_t)key : INT64_MIN) { cases; }                         \
        return UNKNOWN;                                                                            \
    }
#define CASE(key, value)                                                                           \
    case key:                                                                                      \
        return value;
#define LOOK_UP(key, number) table_##number(key)

#define ARGUMENT(offset, size, is_signed) read_integer(call->args + (offset), size, is_signed)
#define POINTEE(param, skip, offset, size, is_signed)                                              \
    read_pointee(call_pointee_bytes(call, param), skip, offset, size, is_signed)
#define PROPERTY(handle, key, kind) objects_property(objects, kind, (uint64_t)(handle), key)

// These evaluate only what they need. One side can decide, even if the other is unknown.
#define IF(test, a, b)                                                                             \
    ({                                                                                             \
        value_t tested = test;                                                                     \
        tested == UNKNOWN ? UNKNOWN : tested ? (a) : (b);                                          \
    })
#define LOGIC(deciding, a, b)                                                                      \
    ({                                                                                             \
        value_t left = a;                                                                          \
        decides(deciding, left) ? deciding : settle(deciding, left, b);                            \
    })
#define AND(a, b) LOGIC(false, a, b)
#define OR(a, b) LOGIC(true, a, b)

#define INDEX ((value_t)index)
#define FOLD(combine, count, term)                                                                 \
    ({                                                                                             \
        value_t terms = count;                                                                     \
        value_t result = UNKNOWN;                                                                  \
        for (int index = 0, end = terms > 0 && terms <= MAX_FOLD ? (int)terms : 0; index < end;    \
             index++) {                                                                            \
            value_t next = term;                                                                   \
            result = index ? combine(result, next) : next;                                         \
        }                                                                                          \
        result;                                                                                    \
    })
#define SUM(count, term) FOLD(ADD, count, term)
#define PRODUCT(count, term) FOLD(MULTIPLY, count, term)
#define LEAST(count, term) FOLD(SMALLER, count, term)

#define INLINE static inline __attribute__((always_inline))

INLINE value_t read_pointee(struct span pointee, value_t skip, size_t offset, size_t size,
                            bool is_signed) {
    return skip < 0 || skip + offset + size > pointee.size
               ? UNKNOWN
               : read_integer(pointee.bytes + (size_t)skip + offset, size, is_signed);
}

INLINE bool decides(bool deciding, value_t value) {
    return value != UNKNOWN && (value != 0) == deciding;
}

INLINE value_t settle(bool deciding, value_t left, value_t right) {
    return decides(deciding, right)              ? deciding
           : left == UNKNOWN || right == UNKNOWN ? UNKNOWN
                                                 : !deciding;
}

INLINE bool is_narrow(value_t value) {
    return value == (int64_t)value;
}

// For unknown values, and for those that need more than 64 bits.
value_t wide_sum(value_t a, value_t b);
value_t wide_product(value_t a, value_t b);

INLINE value_t ADD(value_t a, value_t b) {
    return is_narrow(a) && is_narrow(b) ? a + b : wide_sum(a, b);
}

INLINE value_t SUBTRACT(value_t a, value_t b) {
    return b == UNKNOWN ? UNKNOWN : ADD(a, -b);
}

INLINE value_t MULTIPLY(value_t a, value_t b) {
    int64_t product;
    return is_narrow(a) && is_narrow(b) && !__builtin_mul_overflow((int64_t)a, (int64_t)b, &product)
               ? product
               : wide_product(a, b);
}

#define BINARY(name, value)                                                                        \
    INLINE value_t name(value_t a, value_t b) {                                                    \
        return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : (value);                                   \
    }
BINARY(DIVIDE, b ? a / b : UNKNOWN)
BINARY(REMAINDER, b ? a % b : UNKNOWN)
BINARY(BITS, a &b)
BINARY(SMALLER, MIN(a, b))
BINARY(LARGER, MAX(a, b))
BINARY(EQUAL, a == b)
BINARY(UNEQUAL, a != b)
BINARY(LESS, a < b)
BINARY(AT_MOST, a <= b)
BINARY(GREATER, a > b)
BINARY(AT_LEAST, a >= b)
