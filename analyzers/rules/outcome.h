// How a process ended, and whether a failure is what ended it.
#pragma once

#include "analyzers/model/model.h"

// It exited with a status other than zero, or was killed.
bool ended_badly(const struct process *process);
// Whether what the user started did, whatever became of its children.
bool run_failed(const struct trace *trace);
// It ended badly, the run failed, and neither its ancestors nor later processes used the GPU after.
bool failure_mattered(const struct model *model, const struct process *process);
// "exited with status 1", "was killed by SIGSEGV". Lasts until text_release.
const char *ending_text(const struct process *process);

enum agreement {
    NO_EXCEPTION, // no uncaught Python exception was recorded
    EXCEPTION_UNRELATED,
    EXCEPTION_ON_TOPIC, // its message is about such things
    EXCEPTION_SAME_PLACE,
};

// How the exception that ended the process relates to something that failed with this stack.
enum agreement exception_agreement(const struct process *process, uint64_t id, unsigned topics);

// Whether the process ended so soon after this time that what failed then may be why.
bool ended_soon_after(const struct process *process, int64_t time_ns);

// Whether the program brought this signal on itself.
bool is_crash(int signal);

// It was killed by a signal that says nothing about its state, such as an interrupt.
bool was_stopped_from_outside(const struct process *process);

// Whether the process ended, or is still, inside this call, and no exception left it.
bool is_last_call(const struct state *state, const struct call *call);

// The failure that ended the process, or NULL.
const struct failure *fatal_failure(const struct state *state);
