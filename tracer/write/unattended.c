#include "tracer/write/unattended.h"

#include "tracer/format/liveness.h"
#include "tracer/write/files.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_BYTES = 16 * 1024 };

static char command[PATH_MAX];

void unattended_configure(const char *library_directory) {
    snprintf(command, sizeof command, "%s../bin/cutrace", library_directory);
}

// These two share the program's memory, and its thread waits for them, as after vfork.

static int become_packer(void *ring_link) {
    syscall(SYS_setsid);
    syscall(SYS_execve, command, (char *[]){PACKER_NAME, ring_link, NULL}, (char *[]){NULL});
    return 0;
}

static int start_and_leave(void *ring_link) {
    static char stack[STACK_BYTES] __attribute__((aligned(16)));
    clone(become_packer, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, ring_link);
    return 0;
}

// The child has no exit signal, so neither SIGCHLD nor wait() shows it to the program. Its own
// child goes to init, unless the program is what orphans go to.
static void start_packer(const char *ring_link) {
    static char stack[STACK_BYTES] __attribute__((aligned(16)));
    int adopts_orphans = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &adopts_orphans);
    if (adopts_orphans || getpid() == 1 || access(command, X_OK) != 0)
        return;
    uint64_t all = UINT64_MAX;
    uint64_t before;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    int child =
        clone(start_and_leave, stack + sizeof stack, CLONE_VM | CLONE_VFORK, (void *)ring_link);
    if (child > 0)
        syscall(SYS_wait4, child, NULL, __WCLONE, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
}

void unattended_check(struct ring_header *header, const char *ring_link) {
    static uint64_t started_for; // a pid, since the child of a fork has a ring of its own
    uint64_t packer = __atomic_load_n(&header->packer, __ATOMIC_RELAXED);
    int state = packer ? process_state(packer) : 0;
    uint32_t trouble = state == 'T' ? PACKER_WAS_STOPPED : state ? 0 : PACKER_WAS_KILLED;
    if (packer && trouble &&
        __atomic_exchange_n(&header->packer_trouble, trouble, __ATOMIC_RELAXED) != trouble)
        say("the packer was %s; process %d goes on recording by itself",
            state ? "stopped" : "killed", getpid());
    if (!state &&
        __atomic_load_n(&header->raw_bytes, __ATOMIC_RELAXED) > block_budget(header) / 8 &&
        __atomic_exchange_n(&started_for, header->pid, __ATOMIC_RELAXED) != header->pid)
        start_packer(ring_link);
}
