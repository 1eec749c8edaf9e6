#include "cli/launcher/witness.h"

#include "tracer/format/liveness.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WATCH_INTERVAL_MS = 20, ANSWER_MS = 2000, LONGEST_COMMAND_BYTES = 1 << 16 };

struct question {
    int number;
    int64_t deadline_us;
};

struct witness {
    pid_t launcher;
    struct watched *watched;
    bool has_stopped_program;
};

static void signal_program(const struct witness *witness, int number) {
    pid_t program = __atomic_load_n(&witness->watched->program, __ATOMIC_SEQ_CST);
    if (program > 0)
        kill(program, number);
}

static void mirror_stops(struct witness *witness) {
    struct watched *watched = witness->watched;
    if (!watched->program || process_state((uint64_t)witness->launcher) != 'T')
        return;
    if (!watched->launcher_follows) {
        signal_program(witness, SIGSTOP);
        watched->launcher_follows = witness->has_stopped_program = true;
    } else if (g_ascii_toupper((char)process_state((uint64_t)watched->program)) != 'T') {
        // If the program is only slow to stop, the launcher follows it again.
        kill(witness->launcher, SIGCONT);
    }
}

static bool answer(struct witness *witness, struct question question) {
    sigset_t wanted = only_signal(question.number);
    siginfo_t info;
    int64_t left_us = MAX(question.deadline_us - g_get_monotonic_time(), 0);
    bool has_it = sigtimedwait(&wanted, &info, &(struct timespec){.tv_nsec = left_us * 1000}) > 0 &&
                  (info.si_code > 0 || info.si_pid != witness->launcher);
    if (question.number != SIGCONT)
        return has_it;
    // The stop may have come after the group's SIGCONT, so the program needs one of its own.
    has_it &= !witness->has_stopped_program;
    witness->has_stopped_program = false;
    return has_it;
}

static _Noreturn void watch(struct witness *witness) {
    for (struct question question;;) {
        if (poll(&(struct pollfd){.fd = HELPER_SOCKET, .events = POLLIN}, 1, WATCH_INTERVAL_MS) !=
            1)
            mirror_stops(witness);
        else if (recv(HELPER_SOCKET, &question, sizeof question, 0) == sizeof question)
            send(HELPER_SOCKET, &(bool){answer(witness, question)}, 1, MSG_NOSIGNAL);
        else
            break;
    }
    // The kernel has done this already, unless the program changed its user or its death signal.
    signal_program(witness, SIGKILL);
    _exit(0);
}

struct helper witness_start(char *const *arguments, struct watched *watched) {
    struct witness witness = {getpid(), .watched = watched};
    struct helper helper = helper_fork("signal-witness", false);
    if (helper.pid != 0)
        return helper;
    // It takes the program's command line, so that pkill finds it exactly when it finds the
    // program.
    size_t own_bytes = (uintptr_t)arguments[0] - (uintptr_t)program_invocation_name;
    if (own_bytes < LONGEST_COMMAND_BYTES)
        memset(program_invocation_name, ' ', own_bytes);
    watch(&witness);
}

bool witness_has(const struct helper *witness, int number, int64_t deadline_us, bool otherwise) {
    bool has_it = otherwise;
    // An answer that came too late is not one to this question.
    while (recv(witness->socket, &(bool){false}, 1, MSG_DONTWAIT) > 0)
        ;
    struct question question = {number, deadline_us};
    if (send(witness->socket, &question, sizeof question, MSG_NOSIGNAL) > 0 &&
        poll(&(struct pollfd){.fd = witness->socket, .events = POLLIN}, 1, ANSWER_MS) == 1)
        recv(witness->socket, &has_it, 1, 0);
    return has_it;
}
