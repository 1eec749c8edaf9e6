// How a process ended, and whether a failure is what ended it.
#pragma once

#include "analyzers/model/model.h"

// It exited with a status other than zero, or was killed.
bool ended_badly(const struct process *process);
// Whether what the user started did, whatever became of its children.
bool run_failed(const struct trace *trace);
// "exited with status 1", "was killed by SIGSEGV". Lasts until text_release.
const char *ending_text(const struct process *process);

enum agreement {
    NO_EXCEPTION,       // no uncaught Python exception was recorded
    EXCEPTION_UNRELATED,
    EXCEPTION_ON_TOPIC, // its message is about such things
    EXCEPTION_SAME_PLACE,
};

// How the exception that ended the process relates to something that failed with this stack.
enum agreement exception_agreement(const struct process *process, uint64_t stack, unsigned topics);

// Whether the process ended so soon after this time that what failed then may be why.
bool ended_soon_after(const struct process *process, int64_t time_ns);

// The failure that ended the process, or NULL.
const struct failure *fatal_failure(const struct state *state);
