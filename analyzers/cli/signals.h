// Makes signals reach a launched program as they would without the launcher: each one once.
#pragma once

#include <signal.h>
#include <stdbool.h>

struct relay {
    sigset_t watched, inherited;
    pid_t witness;
    int socket;
    bool was_asked_to_stop;
};

// Blocks the signals, before the program is started with `inherited`. `arguments` is the program's
// part of this process's command line.
void relay_begin(struct relay *relay, char *const *arguments);
// Passes on what arrives within the time. Returns true, with its wait status, once the program
// ends.
bool relay_wait(struct relay *relay, pid_t program, long microseconds, int *status);
void relay_end(struct relay *relay);
