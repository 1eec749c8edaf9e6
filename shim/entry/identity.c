// A process's group and user.

#include "shim/entry/children.h"

#include "shim/base/settings.h"
#include "tracer/format/executable.h"
#include "tracer/format/incident.h"

#include <unistd.h>

static struct {
    int (*setpgid)(pid_t, pid_t);
    int (*kill)(pid_t, int);
    int (*setuid)(uid_t);
    int (*setreuid)(uid_t, uid_t);
    int (*setresuid)(uid_t, uid_t, uid_t);
} real;

static pid_t launcher, program;

// Untraced, the program would itself lead the group that the launcher leads.
static bool leads_through_launcher(pid_t pid) {
    return pid == program && getpid() == program && getpgrp() == launcher;
}

static int hooked_setpgid(pid_t pid, pid_t group) {
    bool changes_nothing =
        leads_through_launcher(pid ? pid : program) && (!group || group == program);
    return changes_nothing ? 0 : real.setpgid(pid, group);
}

static int hooked_setpgrp(void) {
    return hooked_setpgid(0, 0);
}

static int hooked_kill(pid_t pid, int signal) {
    return real.kill(pid == -program && leads_through_launcher(program) ? 0 : pid, signal);
}

static int hooked_killpg(pid_t group, int signal) {
    return group < 0 ? real.kill(0, -1) /* EINVAL */ : hooked_kill(-group, signal);
}

// Afterwards the trace cannot be written to.
static void note_user(uid_t user) {
    if (geteuid() == 0 && user != 0 && user != (uid_t)-1)
        incident_add(&settings.ring.destination,
                     &(struct incident){INCIDENT_UNTRACED, OBSTACLE_OTHER_USER,
                                        .program = settings.program});
}

static int hooked_setuid(uid_t user) {
    note_user(user);
    return real.setuid(user);
}

static int hooked_setreuid(uid_t user, uid_t effective) {
    note_user(effective);
    return real.setreuid(user, effective);
}

static int hooked_setresuid(uid_t user, uid_t effective, uid_t saved) {
    note_user(effective);
    return real.setresuid(user, effective, saved);
}

void hook_identity(const struct object *libc) {
    object_hook(libc, "setuid", hooked_setuid, &real.setuid);
    object_hook(libc, "setreuid", hooked_setreuid, &real.setreuid);
    object_hook(libc, "setresuid", hooked_setresuid, &real.setresuid);
    if (!settings.ring.is_first || !settings.ring.packer)
        return;
    launcher = getppid();
    program = getpid();
    object_hook(libc, "setpgid", hooked_setpgid, &real.setpgid);
    object_hook(libc, "kill", hooked_kill, &real.kill);
    object_hook(libc, "setpgrp", hooked_setpgrp, &(void *){NULL});
    object_hook(libc, "killpg", hooked_killpg, &(void *){NULL});
}
