#include "analyzers/rules/blame.h"

#include "analyzers/rules/exception.h"
#include "analyzers/rules/outcome.h"

// A program that has given up may still wait: for its threads, its peers or a timeout.
#define LONGEST_WAIT_NS INT64_C(600000000000)
// One that computes for longer than it takes to report an error and shut down has carried on.
#define LONGEST_SHUTDOWN_NS UINT64_C(10000000000)

enum weight { WEIGHT_NONE, WEIGHT_CLEAN_UP, WEIGHT_LAST_ATTEMPT, WEIGHT_REPORTED, WEIGHT_RAISED };

static bool has_carried_on(const struct process *process, const struct call *call) {
    struct event note;
    uint64_t then_ns = call_note(call, NOTE_STACK, &note) ? read_note_stack(&note).processor_ns : 0;
    if (!then_ns || process->processor_ns < then_ns)
        return !ended_soon_after(process, call_end_ns(call));
    return process->processor_ns - then_ns > LONGEST_SHUTDOWN_NS ||
           process->end_ns - call_end_ns(call) > LONGEST_WAIT_NS;
}

// The threads that ended inside a call which was more than clean-up, as a set.
static GHashTable *threads_at_work(const struct state *state) {
    GHashTable *threads = g_hash_table_new(hash_number, NULL);
    FOR_EACH (const struct failure, unfinished, state->failures.unfinished)
        if (is_last_call(state, unfinished->call) && !is_clean_up(unfinished->call))
            g_hash_table_add(threads, KEY(unfinished->call->tid));
    return threads;
}

static enum weight weight_of(const struct state *state, const struct failure *failure) {
    const struct process *process = state->process;
    const struct call *call = failure->call;
    if (failure->outcome_is_lost)
        return WEIGHT_NONE;
    enum agreement agreement = exception_agreement(process, call_stack(call), TOPIC_GPU);
    if (agreement == EXCEPTION_SAME_PLACE && !failure->was_retried && !failure->thread_went_on)
        return WEIGHT_RAISED;
    if (exception_reports(process, failure) != REPORT_NONE)
        return WEIGHT_REPORTED;
    if (failure->was_retried || agreement == EXCEPTION_UNRELATED)
        return WEIGHT_NONE;
    if (agreement == EXCEPTION_SAME_PLACE)
        return WEIGHT_LAST_ATTEMPT;
    // An exception about the GPU from somewhere else, such as tensors on two devices, is about
    // this failure only if the GPU never worked or the failure was in a thread without Python.

    if (agreement == EXCEPTION_ON_TOPIC && state->contexts.initialised.track &&
        process_stack(process, call_stack(call)).python_count)
        return WEIGHT_NONE;
    if (failure->thread_went_on || (agreement == NO_EXCEPTION && has_carried_on(process, call)))
        return WEIGHT_NONE;
    bool is_only_clean_up = is_clean_up(call) && !failure->origin && !failure->violations->len;
    return is_only_clean_up ? WEIGHT_CLEAN_UP : WEIGHT_LAST_ATTEMPT;
}

static bool is_later(const struct failure *a, const struct failure *b) {
    return call_time_ns(a->call) > call_time_ns(b->call);
}

static struct blame own_blame(const struct state *state) {
    const struct failure *fatal = NULL;
    enum weight heaviest = WEIGHT_NONE;
    if (!ended_badly(state->process) || has_faulted(state) || allocation_crashed_on(state) ||
        was_stopped_from_outside(state->process))
        return (struct blame){0};
    g_autoptr(GHashTable) at_work = threads_at_work(state);
    FOR_EACH (const struct failure, failure, state->failures.all) {
        enum weight weight = weight_of(state, failure);
        if (weight == WEIGHT_NONE || weight < heaviest ||
            g_hash_table_contains(at_work, KEY(failure->call->tid)))
            continue;
        // Of several clean-ups the first caused the others. Of several attempts the last is the
        // one that the program gave up on.
        if (weight > heaviest ||
            (weight == WEIGHT_CLEAN_UP ? is_later(fatal, failure) : is_later(failure, fatal)))
            fatal = failure;
        heaviest = weight;
    }
    return (struct blame){fatal, .is_inferred = heaviest != WEIGHT_RAISED};
}

const struct failure *fatal_failure(const struct state *state) {
    return own_blame(state).failure;
}

// A pool's worker hands its exception to the process that gave it the task, and lives on.
static struct blame handed_on(const struct state *state, const struct process *raiser) {
    const struct failure *reported = NULL;
    enum report best = REPORT_NONE;
    FOR_EACH (const struct failure, failure, state->failures.all) {
        enum report report = exception_reports(raiser, failure);
        if (report > best ||
            (report != REPORT_NONE && report == best && is_later(failure, reported)))
            reported = failure;
        best = MAX(best, report);
    }
    return (struct blame){reported, raiser, best != REPORT_BY_PLACE};
}

struct blame blame_of(const struct model *model, const struct state *state) {
    const struct process *process = state->process;
    struct blame own = own_blame(state);
    if (!state->failures.all->len || has_faulted(state) || process->exceptions->len ||
        !run_failed(model->trace))
        return own;
    FOR_EACH (const struct process, raiser, model->trace->processes) {
        if (!raiser->exceptions->len || raiser->start_ns > process->start_ns ||
            !processes_are_neighbours(raiser, process) || !ended_badly(raiser))
            continue;
        // A fork server, which leaves no files, may be in between.
        bool is_parent = is_ancestor(raiser, process) ||
                         (exception_is_a_workers(raiser) && process->was_forked &&
                          !process->forked_from && raiser->rank == process->rank);
        struct blame handed = handed_on(state, raiser);
        if (handed.failure &&
            (!handed.is_inferred || (is_parent && !fatal_failure(model_state(model, raiser)))))
            return handed;
        // The worker's own exception is known, and is about something else.
        if (is_parent && exception_is_a_workers(raiser) && process->called_exit &&
            exception_agreement(raiser, 0, TOPIC_GPU) == EXCEPTION_UNRELATED)
            return (struct blame){0};
    }
    return own;
}
