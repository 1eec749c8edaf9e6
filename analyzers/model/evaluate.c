#include "analyzers/model/operations.h"

value_t wide_sum(value_t a, value_t b) {
    return a == UNKNOWN || b == UNKNOWN ? UNKNOWN : CLAMP(a + b, -HUGE_VALUE, HUGE_VALUE);
}

value_t wide_product(value_t a, value_t b) {
    value_t product;
    if (a == UNKNOWN || b == UNKNOWN)
        return UNKNOWN;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? HUGE_VALUE : -HUGE_VALUE;
    return CLAMP(product, -HUGE_VALUE, HUGE_VALUE);
}
