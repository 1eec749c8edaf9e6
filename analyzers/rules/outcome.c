#include "analyzers/rules/outcome.h"

#include "analyzers/machine/symbols.h"
#include "analyzers/text/text.h"

#include <signal.h>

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

static bool is_ancestor(const struct process *ancestor, const struct process *process) {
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
                       (other->start_ns > end_ns && other->called_exit && other->status);
        // A rank that starts late says nothing about the others.
        if (went_on && other != process &&
            (other->rank == process->rank || is_ancestor(other, process)) &&
            (other->start_ns > end_ns || is_ancestor(other, process)))
            return false;
    }
    return true;
}

const char *ending_text(const struct process *process) {
    if (process->is_running)
        return "is still running";
    if (process->status < 0 && process->has_partial_catalog)
        return "ended in a way that is not recorded";
    if (process->signal)
        return text_format("was killed by %s", text_signal(process->signal));
    if (process->status < 0 && !run_failed(process->trace))
        return "was killed, or ran another program";
    return process->status < 0 ? "was killed or crashed"
                               : text_format("exited with status %d", process->status);
}

static bool is_same_frame(const struct event *a, size_t in_a, const struct event *b, size_t in_b) {
    return event_number(a, in_a) == event_number(b, in_b) &&
           event_number(a, in_a + 1) == event_number(b, in_b + 1);
}

// The stack's innermost Python frame is in the traceback, and so is its caller.
static bool passes_through(const struct event *traceback, const struct event *stack) {
    size_t end = stack_first_native(traceback);
    for (size_t at = 2; stack_first_native(stack) > 2 && at < end; at += 2)
        if (is_same_frame(traceback, at, stack, 2) &&
            (at + 2 == end || stack_first_native(stack) == 4 ||
             is_same_frame(traceback, at + 2, stack, 4)))
            return true;
    return false;
}

enum agreement exception_agreement(const struct process *process, uint64_t id, unsigned topics) {
    const struct event *stack = g_hash_table_lookup(process->stacks, KEY(id));
    enum agreement best = NO_EXCEPTION;
    FOR_EACH (const struct event, event, process->events) {
        if (event->kind != EVENT_EXCEPTION)
            continue;
        const struct event *traceback =
            g_hash_table_lookup(process->stacks, KEY(event_number(event, 0)));
        bool is_on_topic = event_number(event, 1) & topics;
        // A line that imports a module fails for many reasons, so the place alone is not enough.
        enum agreement found = !is_on_topic ? EXCEPTION_UNRELATED
                               : stack && traceback && passes_through(traceback, stack)
                                   ? EXCEPTION_SAME_PLACE
                                   : EXCEPTION_ON_TOPIC;
        if (!is_on_topic && topics == TOPIC_GPU && stack && traceback &&
            stack_first_native(stack) > 2 && is_same_frame(traceback, 2, stack, 2))
            found = EXCEPTION_SAME_PLACE;
        best = MAX(best, found);
    }
    return best;
}

bool ended_soon_after(const struct process *process, int64_t time_ns) {
    int64_t end_ns = process->end_ns;
    // Destructors and core dumps can take long, and come after the decision to stop.
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_EXIT || event->kind == EVENT_EXCEPTION)
            end_ns = MIN(end_ns, event->time_ns);
    return end_ns - time_ns < SOON_NS;
}

bool is_crash(int signal) {
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
           signal == SIGILL;
}

bool was_stopped_from_outside(const struct process *process) {
    return process->signal && !is_crash(process->signal);
}

bool is_last_call(const struct state *state, const struct call *call) {
    const struct thread_state *thread = g_hash_table_lookup(state->threads, KEY(call->tid));
    return thread->last_call == call->number;
}

// What a program does on its way out, and may fail at because of the failure that sent it there.
static bool is_clean_up(const struct call *call) {
    return call->function->flags & FUNCTION_QUERY || call_clause(call, CLAUSE_FREES) ||
           call_clause(call, CLAUSE_DESTROYS) || call_clause(call, CLAUSE_WAITS) ||
           call_clause(call, CLAUSE_RESETS);
}

static int weight_of(const struct state *state, const struct failure *failure) {
    enum { NOT_FATAL, CLEAN_UP, LAST_ATTEMPT, RAISED };
    const struct call *call = failure->call;
    enum agreement agreement = exception_agreement(state->process, call_stack(call), TOPIC_GPU);
    if (failure->was_retried || failure->outcome_is_lost || agreement == EXCEPTION_UNRELATED)
        return NOT_FATAL;
    FOR_EACH (const struct failure, unfinished, state->unfinished)
        if (unfinished->call->tid == call->tid && is_last_call(state, unfinished->call) &&
            !is_clean_up(unfinished->call))
            return NOT_FATAL;
    if (agreement == EXCEPTION_SAME_PLACE && !failure->was_overtaken)
        return RAISED;
    // An exception about the GPU from somewhere else, such as tensors on two devices, is about
    // this failure only if the GPU never worked or the failure was in a thread without Python.
    const struct event *stack = g_hash_table_lookup(state->process->stacks, KEY(call_stack(call)));
    if (agreement == EXCEPTION_ON_TOPIC && state->initialised.stream && stack &&
        stack_first_native(stack) > 2)
        return NOT_FATAL;
    if (agreement == EXCEPTION_SAME_PLACE)
        return LAST_ATTEMPT;
    if (failure->was_overtaken ||
        (agreement == NO_EXCEPTION && !ended_soon_after(state->process, call_end_ns(call))))
        return NOT_FATAL;
    return is_clean_up(call) && !failure->origin && !failure->violations->len ? CLEAN_UP
                                                                              : LAST_ATTEMPT;
}

const struct failure *fatal_failure(const struct state *state) {
    const struct failure *fatal = NULL;
    int heaviest = 0;
    if (!ended_badly(state->process) || state->fault.call ||
        was_stopped_from_outside(state->process))
        return NULL;
    // Of several attempts the last is the one that the program gave up on; of several clean-ups,
    // the first.
    FOR_EACH (const struct failure, failure, state->failures) {
        int weight = weight_of(state, failure);
        bool is_later = fatal && call_time_ns(failure->call) > call_time_ns(fatal->call);
        if (weight > heaviest || (weight && weight == heaviest && is_later == (weight > 1))) {
            fatal = failure;
            heaviest = weight;
        }
    }
    return fatal;
}
