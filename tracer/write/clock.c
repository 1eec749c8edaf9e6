#include "tracer/write/clock.h"

#include "tracer/format/liveness.h"

#include <string.h>
#include <time.h>

bool clock_uses_counter;

void clock_choose(void) {
    // The kernel offers the counter only if it found it steady and the same on all cores.
    char sources[128];
    read_small_file("/sys/devices/system/clocksource/clocksource0/available_clocksource", sources,
                    sizeof sources);
    clock_uses_counter = strncmp(sources, "tsc ", 4) == 0 || strstr(sources, " tsc ");
}

static uint64_t read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

uint64_t clock_monotonic_ns(void) {
    return read_ns(CLOCK_MONOTONIC);
}

uint64_t clock_unix_ns(void) {
    return read_ns(CLOCK_REALTIME);
}

uint64_t clock_processor_ns(void) {
    return read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

struct clock_pair clock_read_both(void) {
    enum { ATTEMPTS = 4, INTERRUPTED_TICKS = 200 };
    struct clock_pair pair = {0};
    for (int i = 0; i < ATTEMPTS; i++) {
        uint64_t before = clock_ticks();
        pair.monotonic_ns = clock_monotonic_ns();
        pair.ticks = clock_ticks();
        if (pair.ticks - before < INTERRUPTED_TICKS)
            break;
    }
    return pair;
}
