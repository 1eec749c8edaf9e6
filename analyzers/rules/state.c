// fork-after-init, capture-violation, stale-error, wrong-context: an earlier call set these up.

#include "analyzers/rules/outcome.h"
#include "analyzers/rules/rules.h"

#include "tracer/api/status.h"

#define SPAWN_INSTEAD                                                                              \
    "Start workers with multiprocessing.get_context(\"spawn\"), or fork before the first CUDA "    \
    "call; counting devices is one."

struct finding *explain_fork(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    if (!find_status(call, STATUS_NOT_INITIALIZED))
        return decline("nothing said that CUDA is not initialised");
    for (const struct process *child = call_process(call); child->forked_from;
         child = child->forked_from) {
        const struct call_mark *first =
            &model_state(model, child->forked_from)->contexts.initialised;
        if (!first->track || first->time_ns > child->start_ns)
            continue;
        struct finding *finding = finding_of_call(
            RULE_FORK_AFTER_INIT, call,
            "%s failed because this process was forked after its parent had initialised CUDA",
            called_as(call));
        finding_add(finding, "process %d initialised CUDA in %s", child->forked_from->pid,
                    mark_text(first));
        finding_add(finding, "it then forked process %d, and CUDA does not survive a fork",
                    child->pid);
        finding->fix = g_hash_table_size(child->codes)
                           ? SPAWN_INSTEAD
                           : "Fork before the first CUDA call (counting devices is one), or exec "
                             "in the child.";
        return finding;
    }
    return decline("no parent had initialised CUDA before a fork");
}

static bool has_a_failed_fork(const struct model *model) {
    FOR_EACH_VALUE (const struct state, state, model->states)
        if (state->process->forked_from && state->failures.all->len)
            return true;
    return false;
}

// PyTorch notices the fork itself, and raises an exception before it makes any call.
void examine_fork(const struct model *model, const struct state *state, GPtrArray *findings) {
    const struct process *process = state->process;
    const struct call_mark *first =
        &model_state(model, process->forked_from ? process->forked_from : process)
             ->contexts.initialised;
    if (!first->track)
        first = &state->contexts.initialised;
    for (guint i = process->exceptions->len; first->track && ended_badly(process) && i-- > 0;) {
        const struct event *event = process->exceptions->pdata[i];
        const struct event *before = process->exceptions->pdata[i - (i > 0)];
        bool is_quoted = before->kind == EVENT_QUOTED_TRACEBACK;
        if (event->kind != EVENT_EXCEPTION ||
            ~read_event_exception(event).topics & (TOPIC_GPU | TOPIC_FORK) ||
            (!is_quoted && !process->forked_from) || has_a_failed_fork(model))
            continue;
        struct finding *finding = finding_new(RULE_FORK_AFTER_INIT, process, event->time_ns,
                                              "a worker could not use CUDA, because it was forked "
                                              "after its parent had initialised it");
        finding->stack =
            is_quoted ? stack_of_quoted_traceback(i - 1) : read_event_exception(event).stack;
        finding->severity = run_failed(model->trace) ? SEVERITY_ERROR : SEVERITY_WARNING;
        finding_add(finding, "process %d initialised CUDA in %s", first->track->process->pid,
                    mark_text(first));
        finding_add(
            finding,
            "inferred from the %s, which speaks of CUDA and a fork; the worker made no call",
            read_event_exception(event).type);
        finding->fix = "Keep what workers touch on the CPU. Or: " SPAWN_INSTEAD;
        g_ptr_array_add(findings, finding);
        return;
    }
    decline("no exception spoke of CUDA in a forked process");
}

struct finding *explain_capture(const struct model *model, const struct failure *failure) {
    (void)model;
    const struct call *offender = failure->capture_offender;
    if (!offender)
        return decline("no call had offended against a graph capture");
    bool ends_capture = call_clause(offender, CLAUSE_ENDS_GRAPH);
    struct finding *finding =
        ends_capture
            ? finding_of_call(RULE_CAPTURE_VIOLATION, offender,
                              "a stream capture could not be ended: %s", text_status(offender))
            : finding_of_call(RULE_CAPTURE_VIOLATION, offender,
                              "%s is not allowed while a stream is being captured",
                              called_as(offender));
    finding_add(finding, "the capture began with %s%s", mark_text(&failure->capture),
                failure->capture.tid != offender->tid ? ", in another thread" : "");
    if (offender != failure->call) {
        struct call_mark later = call_mark(failure->call);
        finding_add(finding, "that spoiled it, so %s returned %s", mark_text(&later),
                    text_status(failure->call));
        finding_add_logs(finding, offender);
    }
    finding->fix =
        ends_capture ? "End the capture in the thread and on the stream that began it, after every "
                       "stream that joined it has been waited for with an event."
        : failure->capture.tid != offender->tid
            ? "Keep other threads from CUDA during the capture, or capture in thread-local mode."
        : call_clause(offender, CLAUSE_ALLOCATES) || call_clause(offender, CLAUSE_CREATES)
            ? "Allocate and create handles before the capture (run the work once to warm "
              "up), or use cudaMallocAsync on the capturing stream."
            : "Move this call out of the capture. Nothing in one may wait for the GPU, read "
              "a result, or use the default stream.";
    return finding;
}

void examine_captures(const struct model *model, const struct state *state, GPtrArray *findings) {
    (void)model;
    const struct missed_launch *missed = &state->streams.missed;
    if (!missed->call.track) {
        decline("no launch had missed a graph capture");
        return;
    }
    struct finding *finding =
        finding_new(RULE_CAPTURE_VIOLATION, state->process, missed->call.time_ns,
                    "%s was launched on the default stream while another was being captured, so it "
                    "is not in the graph",
                    kernel_title(missed->kernel));
    finding->severity = SEVERITY_WARNING;
    finding->launch = missed->call;
    finding->stack = missed->call.stack;
    finding->kernel = missed->kernel ? missed->kernel->name : NULL;
    finding_add(finding, "the capture began with %s, in the same thread",
                mark_text(&missed->begun));
    finding_add(finding, "it ran once, at that time, and does not run when the graph is launched");
    finding->fix =
        "Launch it on the stream that is captured. In PyTorch that is torch.cuda.current_stream(), "
        "or at::cuda::getCurrentCUDAStream() in an extension.";
    g_ptr_array_add(findings, finding);
}

struct finding *finding_of_not_ready(const struct call *call) {
    struct finding *finding =
        finding_of_call(RULE_BAD_ARGUMENT, call,
                        "%s was called before the GPU had reached its events", called_as(call));
    finding->fix =
        "Wait for the later event first, with cudaEventSynchronize or event.synchronize().";
    return finding;
}

struct finding *explain_stale(const struct model *model, const struct failure *failure) {
    (void)model;
    if (!failure->origin)
        return decline("it did not fetch an earlier call's error");
    struct call_mark origin = call_mark(failure->origin->call);
    struct finding *finding =
        finding_of_call(RULE_STALE_ERROR, failure->call,
                        "%s reported an old error from %s, and not one of the calls just before it",
                        called_as(failure->call), called_as(failure->origin->call));
    finding_add(finding, "the error is from %s: %s", mark_text(&origin),
                text_call(failure->origin->call));
    finding_add(finding, "it was never cleared; since then %s did work without an error",
                text_plural(failure->work_since_origin, "call"));
    finding->fix =
        text_format("Where %s is allowed to fail, call cudaGetLastError() to clear the error.",
                    called_as(failure->origin->call));
    return finding;
}

struct finding *explain_context(const struct model *model, const struct failure *failure) {
    const struct call *call = failure->call;
    const struct state *state = model_state(model, call_process(call));
    struct event context;
    struct finding *finding = NULL;
    bool is_driver = call_is_core(call);
    if (is_driver && call->status == STATUS_INVALID_CONTEXT &&
        call_note(call, NOTE_CONTEXT, &context) && !read_note_context(&context).context) {
        finding = finding_of_call(RULE_WRONG_CONTEXT, call,
                                  "%s was called in a thread that has no current context",
                                  called_as(call));
        if (state->contexts.made.track)
            finding_add(finding, "a context was made by %s%s", mark_text(&state->contexts.made),
                        state->contexts.made.tid != call->tid ? ", in another thread" : "");
        finding->fix = "Each thread needs its own cuCtxSetCurrent, or cudaSetDevice, before it "
                       "calls the driver.";
    } else if (is_driver && call->status == STATUS_CONTEXT_DESTROYED) {
        finding = finding_of_call(RULE_WRONG_CONTEXT, call,
                                  "%s used a context that had been destroyed", called_as(call));
        if (state->contexts.ended.track)
            finding_add(finding, "the last to destroy one was %s",
                        mark_text(&state->contexts.ended));
        finding->fix = "Keep the context until all that was made in it has been released.";
    } else if (failure->other_context.track &&
               (find_status(call, STATUS_INVALID_HANDLE) ||
                (is_driver && call->status == STATUS_INVALID_CONTEXT))) {
        finding = finding_of_call(RULE_WRONG_CONTEXT, call,
                                  "%s was given a %s of another device or context", called_as(call),
                                  failure->other_context_subject);
        finding_add(finding, "inferred: it was made by %s, and the thread has switched since",
                    mark_text(&failure->other_context));
        finding->fix =
            "Make the device or context that it belongs to current, or make one for each.";
    } else if (call->function->library == API_DRIVER && call->status == STATUS_NOT_INITIALIZED &&
               !state->contexts.initialised.track && !state->failures.failed_init &&
               !state->process->was_forked) {
        finding = finding_of_call(RULE_WRONG_CONTEXT, call, "%s was called before cuInit",
                                  called_as(call));
        finding->fix = "Call cuInit(0) first, and make a context current.";
    }
    return finding ? finding : decline("its context and its handles' were in order");
}
