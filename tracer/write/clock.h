// The clock of a trace: the processor's counter where it runs steadily, since that is cheapest.
#pragma once

#include "tracer/format/format.h"

#include <stdbool.h>

extern bool clock_uses_counter;

void clock_choose(void);
uint64_t clock_monotonic_ns(void);
uint64_t clock_unix_ns(void);
// The processor time that the process has used.
uint64_t clock_processor_ns(void);
struct clock_pair clock_read_both(void);

// A tick is a few nanoseconds. Finer bits would be noise, which does not compress.
static inline uint64_t clock_ticks(void) {
#ifdef __x86_64__
    if (clock_uses_counter)
        return __builtin_ia32_rdtsc() >> 3;
#endif
    return clock_monotonic_ns() >> 2;
}
