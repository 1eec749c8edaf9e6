// How a process ended.
#pragma once

#include "analyzers/model/model.h"
#include "tracer/format/leftovers.h"

// It exited with a status other than zero, or was killed.
bool ended_badly(const struct process *process);
// Whether what the user started did, whatever became of its children.
bool run_failed(const struct trace *trace);
// It ended badly, the run failed, and neither its ancestors nor later processes used the GPU after.
bool failure_mattered(const struct model *model, const struct process *process);
// "exited with status 1", "was killed by SIGSEGV". Lasts until text_release.
const char *ending_text(const struct process *process);

// As far as the processes that have left files show.
bool is_ancestor(const struct process *ancestor, const struct process *process);

// Whether the process ended so soon after this time that what failed then may be why.
bool ended_soon_after(const struct process *process, int64_t time_ns);

// It was killed by a signal that says nothing about its state, such as an interrupt.
bool was_stopped_from_outside(const struct process *process);

// Whether the process ended, or is still, inside this call, and no exception left it.
bool is_last_call(const struct state *state, const struct call *call);

// Its `tid` is zero unless a crash was recorded.
struct event_crash crash_of(const struct process *process);
// The allocation whose address it crashed on, outside any call; or NULL.
const struct allocation *allocation_crashed_on(const struct state *state);
