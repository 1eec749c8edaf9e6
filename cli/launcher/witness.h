// An idle process in the launcher's group, which sees what the launcher cannot.
//
// A signal does not say whether it was sent to the launcher alone, or to its whole group or job, in
// which case the program has it already: the witness is asked if it got one too. And SIGSTOP and
// SIGKILL cannot be caught, so the witness watches the launcher, and does the same to the program.
#pragma once

#include "cli/launcher/helper.h"

#include <stdint.h>

// In memory that the two share.
struct watched {
    pid_t program;         // zero before it starts and after it ends
    bool launcher_follows; // it is stopped because the program is
};

// `arguments` is the program's part of this process's command line.
struct helper witness_start(char *const *arguments, struct watched *watched);

// Whether it has got that signal too, or does so by this time of the monotonic clock. `otherwise`
// is the answer if there is no witness.
bool witness_has(const struct helper *witness, int number, int64_t deadline_us, bool otherwise);
