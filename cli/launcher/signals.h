// Makes the launcher's pid stand for the program: a signal to it does to the program what it would
// without the launcher, once, and it stops and ends as the program does.
#pragma once

#include "cli/launcher/witness.h"

#include <sys/resource.h>
#include <sys/time.h>

struct relay {
    sigset_t inherited_mask;
    struct itimerval inherited_timer;
    sighandler_t inherited_on_child;
    pid_t launcher;
    struct helper witness;
    struct watched *watched;
};

// Blocks all signals. `arguments` is the program's part of this process's command line.
void relay_begin(struct relay *relay, char *const *arguments);
// In the child that is about to become the program.
void relay_enter_program(const struct relay *relay);
// Returns the program's wait status, once it has ended.
int relay_wait(struct relay *relay, pid_t program, struct rusage *usage);
void relay_end(struct relay *relay);

// Drops the signals that are pending, and lets later ones act.
void signals_release(void);
// Ends this process with that wait status.
_Noreturn void imitate_end(int status);
