#include "tracer/format/liveness.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

size_t read_small_file(const char *path, char *text, size_t size) {
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    long length = file < 0 ? -1 : syscall(SYS_read, file, text, size - 1);
    if (file >= 0)
        syscall(SYS_close, file);
    text[length > 0 ? length : 0] = '\0';
    return length > 0 ? (size_t)length : 0;
}

// Zero for a process that is gone, or has nothing left but its exit status.
static uint64_t start_ticks(uint64_t pid, int *state) {
    enum { STATE_FIELD = 3, THREADS_FIELD = 20, START_FIELD = 22 };
    char path[64];
    char text[1024];
    // Emulators make up a process's own /proc/PID/stat.
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/task/%" PRIu64 "/stat", pid, pid);
    const char *at = read_small_file(path, text, sizeof text) ? strrchr(text, ')') : NULL;
    for (int field = STATE_FIELD; at && (at = strchr(at + 1, ' ')); field++) {
        if (field == STATE_FIELD)
            *state = (unsigned char)at[1];
        if (field == THREADS_FIELD && *state == 'Z' && strtoul(at, NULL, 10) <= 1)
            return 0;
        if (field == START_FIELD)
            return strtoull(at, NULL, 10) + 1;
    }
    return 0;
}

int process_state(uint64_t pid) {
    int state = 0;
    return start_ticks(pid, &state) ? state : 0;
}

uint64_t pid_namespace(void) {
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

void liveness_identify(struct ring_header *header, pid_t pid) {
    header->pid = (uint64_t)pid;
    header->start_ticks = start_ticks(header->pid, &(int){0});
    header->pid_namespace = pid_namespace();
    read_small_file("/proc/sys/kernel/random/boot_id", header->boot_id, sizeof header->boot_id);
}

enum liveness liveness_of(const struct ring_header *header) {
    static struct ring_header self;
    if (!self.pid)
        liveness_identify(&self, getpid());
    if (!header->start_ticks || header->pid_namespace != self.pid_namespace ||
        strncmp(header->boot_id, self.boot_id, sizeof self.boot_id) != 0)
        return PROCESS_OUT_OF_SIGHT;
    return start_ticks(header->pid, &(int){0}) == header->start_ticks ? PROCESS_RUNS : PROCESS_OVER;
}
