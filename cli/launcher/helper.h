// The processes that a launcher forks beside the program.
#pragma once

#include <signal.h>
#include <stdbool.h>

enum { HELPER_SOCKET = 3 }; // its end of the line to the launcher

struct helper {
    pid_t pid;  // negative if it could not be started
    int socket; // the launcher's end
};

// Returns in both processes, with a pid of zero in the helper. That has `name` in ps, and none of
// the program's descriptors but, if it asks for it, stderr.
struct helper helper_fork(const char *name, bool keeps_stderr);

// Points the descriptors from 0 to `last` at /dev/null.
void silence_streams(int last);

// Changes the mask of signals, also of the two that glibc keeps for itself.
void mask_signals(int how, const sigset_t *set, sigset_t *before);
sigset_t every_signal(void);
sigset_t only_signal(int number);
