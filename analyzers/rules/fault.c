// device-fault: a kernel faulted, and a later call got the blame.

#include "analyzers/machine/core_dump.h"
#include "analyzers/rules/frameworks.h"
#include "analyzers/rules/rules.h"

#include <inttypes.h>

enum { MOST_SUSPECTS = 8 };

// How strongly a reason points at a kernel. None of them is proof.
enum suspicion {
    FROM_NVIDIA = -2,
    FINISHED_BEFORE = -1,
    NO_REASON,
    NULL_POINTER,
    TAKES_INDEXES_AGAIN, // a backward pass has those that its forward pass met first
    TAKES_INDEXES,
    HUGE_NUMBER,
    HOST_POINTER,
};

struct suspect {
    const struct launch *launch, *graph;
    enum suspicion suspicion;
    const char *reason;
    unsigned parameter;
};

static const struct allocation *allocation_at(const struct fault *fault, uint64_t address) {
    for (unsigned i = 0; i < fault->pointers->len; i++) {
        const struct allocation *allocation = &g_array_index(fault->pointers, struct allocation, i);
        if (address - allocation->address < MAX(allocation->size, 1))
            return allocation;
    }
    return NULL;
}

static void raise_suspicion(struct suspect *suspect, enum suspicion suspicion, unsigned parameter,
                            const char *reason) {
    if (suspicion > suspect->suspicion)
        *suspect = (struct suspect){suspect->launch, suspect->graph, suspicion, reason, parameter};
}

static void weigh_parameters(const struct fault *fault, struct suspect *suspect) {
    const struct launch *launch = suspect->launch;
    uint64_t largest = 0;
    for (unsigned i = 0; i < launch->parameter_count; i++) {
        const struct allocation *allocation = allocation_at(fault, launch->parameters[i]);
        largest = MAX(largest, allocation ? allocation->size : 0);
    }
    for (unsigned i = 0; i < launch->parameter_count; i++) {
        uint64_t value = launch->parameters[i];
        bool is_pointer = launch->kernel->is_pointer >> i & 1;
        if (allocation_at(fault, value))
            continue;
        if (is_pointer && !value)
            raise_suspicion(suspect, NULL_POINTER, i, text_format("parameter %u is NULL", i + 1));
        else if (is_pointer && is_host_address(fault->call, value))
            raise_suspicion(suspect, HOST_POINTER, i,
                            text_format("parameter %u points at ordinary host memory", i + 1));
        else if (launch->kernel->is_integer >> i & 1 && largest &&
                 (int64_t)value > (int64_t)largest)
            raise_suspicion(suspect, HUGE_NUMBER, i,
                            text_format("parameter %u is %s, and its largest buffer has %s bytes",
                                        i + 1, text_count(value), text_count(largest)));
    }
}

static struct suspect weigh(const struct fault *fault, const struct launch *launch,
                            const struct launch *graph) {
    struct suspect suspect = {launch, graph, NO_REASON, NULL, 0};
    const char *name = launch->kernel && launch->kernel->name ? launch->kernel->name : "";
    if (!function_is_core(launch->call.function)) {
        suspect.suspicion = FROM_NVIDIA;
        return suspect;
    }
    if ((graph ? graph : launch)->has_finished_before) {
        suspect.suspicion = FINISHED_BEFORE;
        suspect.reason = "it ran to its end before";
    }
    if (g_regex_match_simple("index|gather|scatter|embedding|nll_loss|multinomial|assert",
                             text_demangled(name, true), G_REGEX_CASELESS, 0))
        raise_suspicion(&suspect,
                        strcasestr(name, "backward") ? TAKES_INDEXES_AGAIN : TAKES_INDEXES, 0,
                        "going by its name, it takes indexes from its data");
    if (launch->kernel && fault->call && fault->call[fault->inner].status != STATUS_ASSERT)
        weigh_parameters(fault, &suspect);
    return suspect;
}

// The most suspicious first, and of equals the latest.
static int compare_suspects(const void *first, const void *second) {
    const struct suspect *a = first;
    const struct suspect *b = second;
    return a->suspicion != b->suspicion ? COMPARE(b->suspicion, a->suspicion)
                                        : COMPARE(b->launch->call.time_ns, a->launch->call.time_ns);
}

static GArray *find_suspects(const struct fault *fault, const struct core_dump *dump) {
    GArray *suspects = g_array_new(FALSE, FALSE, sizeof(struct suspect));
    FOR_EACH (const struct launch, launch, fault->launches) {
        for (unsigned i = 0; i < (launch->nodes ? launch->nodes->len : 1); i++) {
            struct suspect suspect = launch->nodes ? weigh(fault, launch->nodes->pdata[i], launch)
                                                   : weigh(fault, launch, NULL);
            const struct kernel *kernel = suspect.launch->kernel;
            if (!dump || (kernel && g_strcmp0(kernel->name, dump->kernel) == 0))
                g_array_append_val(suspects, suspect);
        }
    }
    g_array_sort(suspects, compare_suspects);
    return suspects;
}

static const char *launch_place(const struct launch *launch) {
    const struct call_mark *call = &launch->call;
    const char *place = stack_place(call->track->process, call->stack,
                                    launch->kernel ? launch->kernel->name : NULL);
    return text_format(
        "%s%s%s (call %s)",
        !function_is_core(call->function) ? text_format(" by %s", mark_name(call)) : "",
        place ? " at " : "", place ? place : "", text_call_id(call->track, call->number));
}

static const char *suspect_text(const struct suspect *suspect) {
    const struct launch *launch = suspect->launch;
    const uint64_t *shape = launch->shape;
    if (!launch->kernel)
        return text_format("kernels that were not seen, in a graph launched%s",
                           launch_place(suspect->graph ? suspect->graph : launch));
    return text_format(
        "%s<<<(%" PRIu64 ",%" PRIu64 ",%" PRIu64 "), (%" PRIu64 ",%" PRIu64 ",%" PRIu64
        "), %" PRIu64 ">>>, %s%s%s%s%s",
        kernel_title(launch->kernel), shape[0], shape[1], shape[2], shape[3], shape[4], shape[5],
        shape[6], suspect->graph ? "added" : "launched", launch_place(launch),
        suspect->graph ? text_format(" to a graph launched%s", launch_place(suspect->graph)) : "",
        suspect->reason ? ": " : "", suspect->reason ? suspect->reason : "");
}

static bool can_cause_fault(const struct violation *violation) {
    const struct clause *clause = violation->clause;
    if (clause && clause->kind == CLAUSE_REQUIRE)
        return clause->roles & ROLE_ALIGNED;
    if (clause && clause->kind != CLAUSE_DEVICE && clause->kind != CLAUSE_BACKEND)
        return false;
    return violation->kind == VIOLATION_FREED || violation->kind == VIOLATION_OTHER_DEVICE ||
           violation->kind == VIOLATION_BOUNDS ||
           (violation->kind == VIOLATION_UNKNOWN && !violation->address);
}

// A call that was given bad memory is the cause, and the fault only its effect.
static struct finding *find_earlier_cause(const struct model *model, const struct fault *fault,
                                          const GArray *suspects) {
    const struct suspect *top = suspects->len ? &g_array_index(suspects, struct suspect, 0) : NULL;
    bool has_null = false;
    if (fault->call[fault->inner].status == STATUS_ASSERT)
        return NULL;
    FOR_EACH (const struct violation, violation, fault->violations)
        has_null |= violation->kind == VIOLATION_UNKNOWN && !violation->address;
    for (unsigned i = 0; i < suspects->len; i++) {
        const struct launch *launch = g_array_index(suspects, struct suspect, i).launch;
        for (unsigned at = 0; at < launch->parameter_count; at++)
            has_null |= launch->kernel->is_pointer >> at & 1 && !launch->parameters[at];
    }
    if (has_null && fault->failed_allocation &&
        !framework_of_stack(call_process(fault->call), call_stack(fault->failed_allocation)))
        return explain_upstream(model, fault->failed_allocation, NULL);
    FOR_EACH (const struct violation, violation, fault->violations) {
        struct finding *finding = can_cause_fault(violation)
                                      ? finding_of_violation(violation)
                                      : finding_of_host_pointer(violation, fault->call);
        if (finding)
            return finding;
    }
    if (!top || top->suspicion != HOST_POINTER)
        return NULL;
    struct finding *finding =
        finding_new(RULE_WRONG_MEMORY, call_process(fault->call), top->launch->call.time_ns,
                    "parameter %u of %s points at ordinary host memory, which the GPU cannot reach",
                    top->parameter + 1, kernel_title(top->launch->kernel));
    finding->stack = top->launch->call.stack;
    finding->kernel = top->launch->kernel->name;
    finding_add(finding, "%s", suspect_text(top));
    finding->fix = "Copy the data to memory from cudaMalloc and pass that, or allocate it with "
                   "cudaMallocManaged.";
    return finding;
}

static const char *fault_text(int status) {
    switch (status) {
    case 700:
        return "accessed an illegal address";
    case 702:
        return "ran past the display's time limit";
    case STATUS_ASSERT:
        return "failed an assertion";
    case 714:
        return "overflowed its stack";
    case 716:
        return "accessed a misaligned address";
    default:
        return "faulted";
    }
}

static struct finding *name_suspects(const struct fault *fault, const GArray *suspects) {
    const struct call *inner = &fault->call[fault->inner];
    const struct suspect *top = suspects->len ? &g_array_index(suspects, struct suspect, 0) : NULL;
    bool has_one = top && top->launch->kernel;
    for (unsigned i = 1; has_one && i < suspects->len; i++)
        has_one = g_array_index(suspects, struct suspect, i).launch->kernel == top->launch->kernel;
    bool stands_out = top && top->suspicion > NO_REASON;
    struct finding *finding =
        finding_of_call(RULE_DEVICE_FAULT, fault->call, "%s %s, and %s only reported it%s",
                        has_one ? kernel_title(top->launch->kernel) : "an earlier kernel",
                        fault_text(inner->status), called_as(fault->call),
                        !has_one && stands_out ? text_format("; the best suspect is %s",
                                                             kernel_title(top->launch->kernel))
                                               : "");
    finding_add(finding, "%s could have done it, %s", text_plural(suspects->len, "launch"),
                fault->last_wait.track
                    ? text_format("not having been waited for; the last wait was %s",
                                  mark_text(&fault->last_wait))
                    : "since nothing had been waited for");
    for (unsigned i = 0; i < MIN(suspects->len, MOST_SUSPECTS); i++)
        finding_add(finding, "suspect %u: %s", i + 1,
                    suspect_text(&g_array_index(suspects, struct suspect, i)));
    finding->fix = text_format(
        "%s `cutrace --pinpoint PROGRAM` names the kernel, thread and source line.",
        inner->status == STATUS_ASSERT ? "The assertion's text is on the program's stderr; often "
                                         "an index or label is out of range."
                                       : "Check the indexes and pointers of the suspects.");
    return finding;
}

static struct finding *name_culprit(const struct process *process, const struct core_dump *dump,
                                    const GArray *suspects) {
    const struct suspect *top = suspects->len ? &g_array_index(suspects, struct suspect, 0) : NULL;
    const char *line =
        dump->file ? text_format(" at %s:%d", base_name(dump->file), dump->line) : "";
    struct finding *finding = finding_new(
        RULE_DEVICE_FAULT, process, top ? top->launch->call.time_ns : process->end_ns, "%s %s%s",
        kernel_title(&(struct kernel){.name = dump->kernel}), dump->what, line);
    if (!dump->threads)
        finding_add(finding, "from the GPU's core dump; the thread had exited by the time that the "
                             "fault was reported");
    else
        finding_add(
            finding, "from the GPU's core dump: block (%d,%d,%d), thread (%d,%d,%d)%s",
            dump->block[0], dump->block[1], dump->block[2], dump->thread[0], dump->thread[1],
            dump->thread[2],
            dump->threads > 1
                ? text_format(", or another of the %d that ran together in its warp", dump->threads)
                : "");
    if (dump->file)
        finding_add(finding, "the line is %s:%d", dump->file, dump->line);
    for (unsigned i = 0; top && i < MIN(suspects->len, MOST_SUSPECTS); i++)
        finding_add(finding, "%s", suspect_text(&g_array_index(suspects, struct suspect, i)));
    finding->stack = top ? top->launch->call.stack : 0;
    finding->kernel = dump->kernel;
    finding->fix = dump->file ? "Check the index or pointer on that line, for that thread."
                              : "Check that kernel's indexes and pointers. Built with nvcc "
                                "-lineinfo, it would give the line too.";
    return finding;
}

void examine_fault(const struct model *model, const struct state *state, GPtrArray *findings) {
    const struct fault *fault = &state->failures.fault;
    struct core_dump dump;
    bool has_dump = core_dump_read(state->process, &dump);
    if (!fault->call) {
        // The driver aborts the program once it has written a dump, so no call reports the fault.
        g_autoptr(GPtrArray) launches = has_dump ? streams_unfinished(&state->streams) : NULL;
        g_autoptr(GArray) named =
            has_dump ? find_suspects(&(struct fault){.launches = launches}, &dump) : NULL;
        if (has_dump)
            g_ptr_array_add(findings, name_culprit(state->process, &dump, named));
        else
            decline("no call reported a fault, and there is no core dump");
        return;
    }
    g_autoptr(GArray) suspects = find_suspects(fault, has_dump ? &dump : NULL);
    struct finding *finding = find_earlier_cause(model, fault, suspects);
    struct call_mark reporter = call_mark(fault->call);
    if (finding) {
        finding_add(finding, "inferred to be why a kernel then %s, which %s reported as %s",
                    fault_text(fault->call[fault->inner].status), mark_text(&reporter),
                    text_status(fault->call));
    } else {
        finding = has_dump ? name_culprit(state->process, &dump, suspects)
                           : name_suspects(fault, suspects);
        finding->call = fault->call;
        finding_add_descriptors(finding, fault->descriptors);
    }
    if (fault->later_failures)
        finding_add(finding, "%s failed after it, since a fault ends the context",
                    text_plural(fault->later_failures, "more call"));
    g_ptr_array_add(findings, finding);
}
