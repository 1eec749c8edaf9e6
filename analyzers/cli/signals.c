// A signal does not say whether it was sent to the launcher alone, or to its whole group or job, in
// which case the program has it already. So an idle process in the group is asked if it got one.

#include "analyzers/cli/signals.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    // A batch system signals a job's processes one after another.
    STRAGGLER_NS = 10 * 1000 * 1000,
    ANSWER_MS = 2000,
    LONGEST_COMMAND_BYTES = 1 << 16,
};

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                                SIGXCPU, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH};

static sigset_t only(int number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return set;
}

// It takes the program's command line, so that pkill finds it exactly when it finds the program.
static _Noreturn void be_witness(int socket, char *const *arguments) {
    size_t own_bytes = (uintptr_t)arguments[0] - (uintptr_t)program_invocation_name;
    if (own_bytes < LONGEST_COMMAND_BYTES)
        memset(program_invocation_name, ' ', own_bytes);
    prctl(PR_SET_NAME, "signal-witness");
    dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    for (unsigned char number; read(STDIN_FILENO, &number, 1) == 1;) {
        sigset_t wanted = only(number);
        bool has_it = sigtimedwait(&wanted, NULL, &(struct timespec){.tv_nsec = STRAGGLER_NS}) > 0;
        send(STDIN_FILENO, &has_it, 1, MSG_NOSIGNAL);
    }
    _exit(0);
}

void relay_begin(struct relay *relay, char *const *arguments) {
    *relay = (struct relay){.watched = only(SIGCHLD), .socket = -1};
    for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
        sigaddset(&relay->watched, passed_on[i]);
    sigprocmask(SIG_BLOCK, &relay->watched, &relay->inherited);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    relay->witness = fork();
    if (relay->witness == 0)
        be_witness(ends[1], arguments);
    close(ends[1]);
    relay->socket = ends[0];
}

static bool program_has_it(const struct relay *relay, pid_t program, const siginfo_t *info) {
    bool has_it = info->si_code == SI_KERNEL; // the terminal's, if there is no witness to ask
    if (send(relay->socket, &(unsigned char){(unsigned char)info->si_signo}, 1, MSG_NOSIGNAL) ==
            1 &&
        poll(&(struct pollfd){.fd = relay->socket, .events = POLLIN}, 1, ANSWER_MS) == 1)
        recv(relay->socket, &has_it, 1, 0);
    return info->si_pid == program || (has_it && getpgid(program) == getpgrp());
}

// The shell sees only the launcher, which therefore stops when the program has agreed to.
static void stop_with(int number) {
    sigset_t set = only(number);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

static void pass_on(struct relay *relay, pid_t program, const siginfo_t *info) {
    int number = info->si_signo;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT)
        relay->was_asked_to_stop = number != SIGCONT;
    if (number != SIGCHLD && !program_has_it(relay, program, info))
        kill(program, number);
}

bool relay_wait(struct relay *relay, pid_t program, long microseconds, int *status) {
    siginfo_t info;
    if (sigtimedwait(&relay->watched, &info, &(struct timespec){.tv_nsec = microseconds * 1000}) >
        0)
        pass_on(relay, program, &info);
    if (waitpid(program, status, WNOHANG | (relay->was_asked_to_stop ? WUNTRACED : 0)) != program)
        return false;
    if (!WIFSTOPPED(*status))
        return true;
    relay->was_asked_to_stop = false;
    stop_with(WSTOPSIG(*status));
    return false;
}

void relay_end(struct relay *relay) {
    close(relay->socket);
    if (relay->witness > 0) {
        kill(relay->witness, SIGKILL);
        waitpid(relay->witness, NULL, 0);
    }
    // One that came while the program was ending is not meant for the diagnosis.
    while (sigtimedwait(&relay->watched, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_UNBLOCK, &relay->watched, NULL);
}
