#include "shim/evidence/host_memory.h"

#include "tracer/format/liveness.h"
#include "tracer/write/event.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_RANGES = 700, READ_BYTES = 8192 };

void host_memory_note_limits(struct thread *thread) {
    char text[256];
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_AS, &limit);
    read_small_file("/proc/self/statm", text, sizeof text);
    uint64_t in_use = strtoull(text, NULL, 10) * (uint64_t)getpagesize();
    read_small_file("/proc/meminfo", text, sizeof text);
    const char *line = strstr(text, "MemAvailable:");
    uint64_t available = line ? strtoull(line + strlen("MemAvailable:"), NULL, 10) * 1024 : 0;
    NOTE(&thread->track, note_host_memory, .address_limit = limit.rlim_cur,
         .addresses_in_use = in_use, .available = available);
}

// Adds a line of /proc/self/maps. What the driver maps is shared, or cannot be read.
static size_t add_range(const char *line, struct note_host_ranges_ranges *ranges, size_t count) {
    char *rest;
    uint64_t start = strtoull(line, &rest, 16);
    uint64_t end = strtoull(rest + 1, &rest, 16);
    if (strncmp(rest, " rw-p", 5) != 0 || strstr(rest, " /dev/"))
        return count;
    if (count && ranges[count - 1].end == start) {
        ranges[count - 1].end = end;
        return count;
    }
    // The last place is reused, so that the main stack is among those kept.
    count -= count == MAX_RANGES;
    ranges[count] = (struct note_host_ranges_ranges){start, end};
    return count + 1;
}

void host_memory_note_ranges(struct thread *thread) {
    struct note_host_ranges_ranges *ranges = (void *)thread->scratch;
    char *text = (char *)(ranges + MAX_RANGES);
    size_t count = 0;
    size_t held = 0;
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    for (long got; (got = syscall(SYS_read, file, text + held, READ_BYTES - held)) > 0;) {
        char *line = text;
        char *end = text + held + got;
        for (char *newline; (newline = memchr(line, '\n', (size_t)(end - line)));
             line = newline + 1) {
            *newline = '\0';
            count = add_range(line, ranges, count);
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
    }
    syscall(SYS_close, file);
    NOTE(&thread->track, note_host_ranges, .ranges = ranges, .ranges_count = count);
}
