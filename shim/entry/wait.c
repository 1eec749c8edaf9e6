// These may run in a signal handler.

#include "shim/entry/children.h"

#include "shim/base/settings.h"
#include "tracer/format/leftovers.h"
#include "tracer/format/liveness.h"
#include "tracer/write/clock.h"
#include "tracer/write/peek.h"

#include <sys/wait.h>

static struct {
    pid_t (*wait4)(pid_t, int *, int, void *);
    pid_t (*waitpid)(pid_t, int *, int);
    int (*waitid)(idtype_t, id_t, siginfo_t *, int);
} real;

static void note_end(pid_t child, int status) {
    if (child > 0 &&
        (WIFSIGNALED(status) || (WIFEXITED(status) && WEXITSTATUS(status) == LOADER_EXIT_STATUS)))
        leftovers_sweep(&settings.ring.destination,
                        &(struct incident){INCIDENT_ENDED, status, child, pid_namespace(),
                                           clock_unix_ns(), settings.program});
}

static pid_t note_status(pid_t child, const int *status) {
    int copy;
    if (child > 0 && peek_unless_live(live_stack(&copy), &copy, status, sizeof copy))
        note_end(child, copy);
    return child;
}

static pid_t hooked_wait4(pid_t which, int *status, int options, void *usage) {
    int unwanted;
    status = status ? status : &unwanted;
    return note_status(real.wait4(which, status, options, usage), status);
}

static pid_t hooked_wait3(int *status, int options, void *usage) {
    return hooked_wait4(-1, status, options, usage);
}

// Before glibc 2.31 this is a cancellation point, and wait4 is none.
static pid_t hooked_waitpid(pid_t which, int *status, int options) {
    int unwanted;
    status = status ? status : &unwanted;
    return note_status(real.waitpid(which, status, options), status);
}

static pid_t hooked_wait(int *status) {
    return hooked_waitpid(-1, status, 0);
}

static int hooked_waitid(idtype_t type, id_t which, siginfo_t *info, int options) {
    siginfo_t own;
    int result = real.waitid(type, which, info, options);
    if (result != 0 || options & WNOWAIT || !peek(&own, info, sizeof own))
        return result;
    if (own.si_code == CLD_EXITED)
        note_end(own.si_pid, W_EXITCODE(own.si_status, 0));
    else if (own.si_code == CLD_KILLED || own.si_code == CLD_DUMPED)
        note_end(own.si_pid, W_EXITCODE(0, own.si_status));
    return result;
}

void hook_waits(const struct object *libc) {
    object_hook(libc, "wait4", hooked_wait4, &real.wait4);
    object_hook(libc, "waitid", hooked_waitid, &real.waitid);
    object_hook(libc, "wait3", hooked_wait3, &(void *){NULL});
    object_hook(libc, "waitpid", hooked_waitpid, &real.waitpid);
    object_hook(libc, "wait", hooked_wait, &(void *){NULL});
}
