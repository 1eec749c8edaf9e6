#include "analyzers/rules/outcome.h"

#include "analyzers/rules/exception.h"
#include "analyzers/text/text.h"

// Long enough for an interpreter to print a traceback and shut down.
#define SOON_NS INT64_C(10000000000)

bool ended_badly(const struct process *process) {
    return !process->is_running && !process->was_replaced &&
           (process->status > 0 || (process->status < 0 && run_failed(process->trace)));
}

bool run_failed(const struct trace *trace) {
    if (trace->has_ended || trace->processes->len == 0)
        return trace->has_failed;
    // No launcher saw it end: go by the first process, or by the last that it became.
    const struct process *first = trace->processes->pdata[0];
    FOR_EACH (const struct process, process, trace->processes)
        if (process->pid == first->pid && !process->was_replaced)
            return !process->is_running && process->status != 0;
    return false;
}

bool is_ancestor(const struct process *ancestor, const struct process *process) {
    const GPtrArray *processes = process->trace->processes;
    for (guint i = processes->len; i-- > 0 && process != ancestor;) {
        const struct process *earlier = processes->pdata[i];
        if (earlier->pid == process->parent_pid && processes_are_neighbours(earlier, process) &&
            earlier->start_ns <= process->start_ns)
            process = earlier;
    }
    return process == ancestor;
}

bool failure_mattered(const struct model *model, const struct process *process) {
    if (!ended_badly(process) || !run_failed(model->trace))
        return false;
    int64_t end_ns = MAX(process->end_ns, model_state(model, process)->last_attempt_ns);
    FOR_EACH (const struct process, other, model->trace->processes) {
        // A later process that failed by itself shows that the run went on, too.
        bool went_on = model_state(model, other)->last_attempt_ns > end_ns ||
                       exception_is_own(other) ||
                       (other->start_ns > end_ns && other->called_exit && other->status);
        // A rank that starts late says nothing about the others.
        if (went_on && other != process &&
            (other->rank == process->rank || is_ancestor(other, process)) &&
            (other->start_ns - other->age_ns > end_ns || is_ancestor(other, process)))
            return false;
    }
    return true;
}

const char *ending_text(const struct process *process) {
    if (process->is_running)
        return "is still running";
    if (process->was_replaced)
        return "ran another program";
    if (process->status < 0 && process->has_partial_catalog)
        return "ended in a way that is not recorded";
    if (process->signal)
        return text_format("was killed by %s", text_signal(process->signal));
    if (process->status < 0 && !run_failed(process->trace))
        return "was killed, or ran another program";
    return process->status < 0 ? "was killed or crashed"
                               : text_format("exited with status %d", process->status);
}

bool ended_soon_after(const struct process *process, int64_t time_ns) {
    int64_t end_ns = process->end_ns;
    // Destructors and core dumps can take long, and come after the decision to stop.
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_EXIT || event->kind == EVENT_EXCEPTION)
            end_ns = MIN(end_ns, event->time_ns);
    return end_ns - time_ns < SOON_NS;
}

bool was_stopped_from_outside(const struct process *process) {
    return process->signal && !signal_is_crash(process->signal);
}

bool is_last_call(const struct state *state, const struct call *call) {
    const struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(call->tid));
    return thread->last_call == call->number;
}

struct event_crash crash_of(const struct process *process) {
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_CRASH)
            return read_event_crash(event);
    return read_event_crash(NULL);
}

const struct allocation *allocation_crashed_on(const struct state *state) {
    struct event_crash crash = crash_of(state->process);
    FOR_EACH (const struct failure, unfinished, state->failures.unfinished)
        if (unfinished->call->tid == crash.tid && is_last_call(state, unfinished->call))
            return NULL;
    const struct allocation *allocation =
        crash.tid ? memory_find_outer(&state->memory, crash.address) : NULL;
    // The CPU can use pinned memory, so something else is wrong with that.
    return allocation && (allocation->kind != MEMORY_PINNED || allocation->freed.track) ? allocation
                                                                                        : NULL;
}
