// This runs inside programs, so it has bare system calls and no heap.

#include "tracer/format/leftovers.h"

#include "tracer/format/liveness.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

bool signal_is_crash(int signal) {
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
           signal == SIGILL || signal == SIGTRAP || signal == SIGSYS;
}

static bool has_crashed(const struct incident *ended) {
    return WIFSIGNALED(ended->number) && signal_is_crash(WTERMSIG(ended->number));
}

// The loader exits at a symbol that it cannot bind, and a library that is cut short gives SIGBUS.
static bool may_explain(const struct ring_header *header, const struct incident *ended) {
    if (WIFEXITED(ended->number))
        return WEXITSTATUS(ended->number) == LOADER_EXIT_STATUS;
    return WTERMSIG(ended->number) == SIGBUS || (has_crashed(ended) && !ring_is_worthless(header));
}

static void remove_ring(long directory, const char *name) {
    char target[PATH_MAX / 4];
    long length = syscall(SYS_readlinkat, directory, name, target, sizeof target - 1);
    target[length > 0 ? length : 0] = '\0';
    const char *slash = strrchr(target, '/');
    if (slash && strcmp(slash + 1, name) == 0)
        unlink(target);
    syscall(SYS_unlinkat, directory, name, 0);
}

// Returns whether the ring stays.
static bool settle_ring(long directory, const char *name, const struct incident *ended,
                        bool is_final, struct ring_header *header) {
    long file = syscall(SYS_openat, directory, name, O_RDWR | O_CLOEXEC);
    bool stays = true;
    if (syscall(SYS_pread64, file, header, sizeof *header, (off_t)0) == sizeof *header &&
        header->magic == RING_MAGIC && header->worth != WORTH_KEEPING &&
        liveness_of(header) == PROCESS_OVER) {
        // Until a process has been waited for, its parent may yet have a say.
        stays = ended
                    ? may_explain(header, ended) || header->raw_bytes
                    : !ring_is_worthless(header) || (!is_final && kill((pid_t)header->pid, 0) == 0);
        if (ended && stays)
            syscall(SYS_pwrite64, file, &(uint8_t){WORTH_KEEPING}, sizeof header->worth,
                    offsetof(struct ring_header, worth));
    }
    if (file >= 0)
        syscall(SYS_close, file);
    if (!stays)
        remove_ring(directory, name);
    return stays;
}

void leftovers_sweep(const struct destination *destination, const struct incident *ended) {
    char child[STEM_BYTES];
    char entries[1024] __attribute__((aligned(8)));
    struct ring_header header;
    struct ring_header of_child = {0};
    size_t length = name_of_process(child, ended ? ended->pid : 0, destination->tag);
    size_t host_length = (size_t)((char *)memrchr(child, '-', length - TAG_BYTES) - child);
    bool has_files = false;
    long directory = syscall(SYS_openat, AT_FDCWD, destination->directory, O_RDONLY | O_CLOEXEC);
    for (long size; (size = syscall(SYS_getdents64, directory, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < size; at += ((struct dirent64 *)(entries + at))->d_reclen) {
            const char *name = entries + at + offsetof(struct dirent64, d_name);
            bool is_childs = ended && strncmp(name, child, length) == 0;
            bool stays = strncmp(name, child, host_length) != 0 ||
                         !name_is_ours(name, destination->tag, RING_SUFFIX) ||
                         settle_ring(directory, name, is_childs ? ended : NULL, !ended,
                                     is_childs ? &of_child : &header);
            has_files |= is_childs && stays;
        }
    }
    if (directory >= 0)
        syscall(SYS_close, directory);
    if (has_files) {
        incident_add(destination, ended);
    } else if (ended && has_crashed(ended)) {
        // One without a ring was forked, and is the same program as its parent.
        of_child.program[sizeof of_child.program - 1] = '\0';
        incident_add(
            destination,
            &(struct incident){INCIDENT_ENDED, WTERMSIG(ended->number),
                               .program = *of_child.program ? of_child.program : ended->program});
    }
}
