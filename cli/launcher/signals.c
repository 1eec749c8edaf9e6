#include "cli/launcher/signals.h"

#include <glib.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    // A batch system signals a job's processes one after another.
    STRAGGLER_US = 10 * 1000,
    MOST_AT_ONCE = 256,
};

void relay_begin(struct relay *relay, char *const *arguments) {
    static struct watched unshared;
    sigset_t all = every_signal();
    void *shared =
        mmap(NULL, sizeof unshared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *relay = (struct relay){.launcher = getpid(),
                            .inherited_on_child = signal(SIGCHLD, SIG_DFL),
                            .watched = shared == MAP_FAILED ? &unshared : shared};
    mask_signals(SIG_SETMASK, &all, &relay->inherited_mask);
    // A timer outlasts an exec and not a fork, and is the program's to cancel.
    setitimer(ITIMER_REAL, &(struct itimerval){0}, &relay->inherited_timer);
    relay->witness = witness_start(arguments, relay->watched);
}

void relay_enter_program(const struct relay *relay) {
    relay->watched->program = getpid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != relay->launcher)
        raise(SIGKILL);
    signal(SIGCHLD, relay->inherited_on_child);
    setitimer(ITIMER_REAL, &relay->inherited_timer, NULL);
    mask_signals(SIG_SETMASK, &relay->inherited_mask, NULL);
}

static void take_default_action(int number) {
    sigset_t set = only_signal(number);
    signal(number, SIG_DFL);
    kill(getpid(), number);
    mask_signals(SIG_UNBLOCK, &set, NULL);
    mask_signals(SIG_BLOCK, &set, NULL);
}

// A queued signal keeps its value and its sender.
static void send_on(pid_t target, siginfo_t *info) {
    if (info->si_code != SI_QUEUE ||
        syscall(SYS_rt_sigqueueinfo, target, info->si_signo, info) != 0)
        kill(target, info->si_signo);
}

static void pass_on(struct relay *relay, pid_t program, siginfo_t *info, int64_t deadline_us) {
    int number = info->si_signo;
    pid_t sender = info->si_code <= 0 ? info->si_pid : -1;
    if (number == SIGCONT) {
        relay->watched->launcher_follows = false;
        // The whole group may have been stopped, and only this pid be continued.
        if (relay->witness.pid > 0 && sender != relay->witness.pid)
            kill(relay->witness.pid, SIGCONT);
    }
    if ((number == SIGCHLD && info->si_code > 0) || sender == relay->launcher ||
        sender == relay->witness.pid)
        return;
    bool is_for_all = witness_has(&relay->witness, number, deadline_us, info->si_code == SI_KERNEL);
    if (sender == program && !is_for_all)
        send_on(getppid(), info); // It was meant for the program's parent.
    else if (!is_for_all || getpgid(program) != getpgrp())
        send_on(program, info);
}

static void pass_on_pending(struct relay *relay, pid_t program) {
    static siginfo_t pending[MOST_AT_ONCE];
    sigset_t all = every_signal();
    size_t count = 0;
    while (count < MOST_AT_ONCE &&
           sigtimedwait(&all, &pending[count], count ? &(struct timespec){0} : NULL) > 0)
        count++;
    int64_t deadline_us = g_get_monotonic_time() + STRAGGLER_US;
    for (size_t i = 0; i < count; i++)
        pass_on(relay, program, &pending[i], deadline_us);
}

int relay_wait(struct relay *relay, pid_t program, struct rusage *usage) {
    int status = 0;
    for (;;) {
        pass_on_pending(relay, program);
        siginfo_t change = {0};
        // Not reaped yet, so that the witness cannot signal another process with its pid.
        waitid(P_PID, (id_t)program, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
        if (change.si_pid && change.si_code != CLD_STOPPED && change.si_code != CLD_TRAPPED)
            break;
        change.si_pid = 0;
        // Stopping would discard a SIGCONT that has yet to be passed on.
        sigset_t pending;
        if (sigpending(&pending) == 0 && !sigismember(&pending, SIGCONT) &&
            waitid(P_PID, (id_t)program, &change, WSTOPPED | WNOHANG) == 0 && change.si_pid) {
            relay->watched->launcher_follows = true;
            take_default_action(change.si_code == CLD_STOPPED ? change.si_status : SIGSTOP);
            relay->watched->launcher_follows = false;
        }
    }
    __atomic_store_n(&relay->watched->program, 0, __ATOMIC_SEQ_CST);
    wait4(program, &status, 0, usage);
    return status;
}

void relay_end(struct relay *relay) {
    if (relay->witness.pid > 0) {
        kill(relay->witness.pid, SIGKILL);
        waitpid(relay->witness.pid, NULL, 0);
    }
    close(relay->witness.socket);
}

void signals_release(void) {
    sigset_t all = every_signal();
    while (sigtimedwait(&all, NULL, &(struct timespec){0}) > 0)
        ;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    mask_signals(SIG_UNBLOCK, &all, NULL);
}

void imitate_end(int status) {
    fflush(NULL);
    if (WIFSIGNALED(status)) {
        // A core file of cutrace's would overwrite the program's.
        prctl(PR_SET_DUMPABLE, 0);
        take_default_action(WTERMSIG(status));
    }
    exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}
