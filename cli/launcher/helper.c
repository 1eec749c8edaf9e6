#include "cli/launcher/helper.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

void silence_streams(int last) {
    int nowhere = open("/dev/null", O_RDWR);
    for (int stream = STDIN_FILENO; stream <= last; stream++)
        dup2(nowhere, stream);
    if (nowhere > last)
        close(nowhere);
}

// The program may have been started with a standard stream closed.
static int move_past_streams(int descriptor) {
    int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, HELPER_SOCKET);
    close(descriptor);
    return moved;
}

struct helper helper_fork(const char *name, bool keeps_stderr) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (struct helper){-1, -1};
    int own = move_past_streams(ends[0]);
    int other = move_past_streams(ends[1]);
    pid_t pid = fork();
    if (pid == 0) {
        dup2(other, HELPER_SOCKET);
        closefrom(HELPER_SOCKET + 1);
        silence_streams(keeps_stderr ? STDOUT_FILENO : STDERR_FILENO);
        prctl(PR_SET_NAME, name);
    } else {
        close(other);
    }
    return (struct helper){pid, own};
}

void mask_signals(int how, const sigset_t *set, sigset_t *before) {
    syscall(SYS_rt_sigprocmask, how, set, before, sizeof(uint64_t));
}

sigset_t every_signal(void) {
    sigset_t set;
    memset(&set, 0xff, sizeof set);
    return set;
}

sigset_t only_signal(int number) {
    sigset_t set = {0};
    memcpy(&set, &(uint64_t){UINT64_C(1) << (number - 1)}, sizeof(uint64_t));
    return set;
}
