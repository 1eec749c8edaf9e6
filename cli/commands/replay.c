#include "cli/common/cli.h"

#include "analyzers/replay/why.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"

#include <sys/mman.h>

enum { DEFAULT_SECONDS = 60 };

static bool has_failed(const struct replay *replay) {
    return replay->end != REPLAY_RETURNED || replay->status || replay->work_status ||
           replay->overrun_bytes;
}

static const char *result_text(const struct plan *plan, const struct replay *replay) {
    if (replay->end != REPLAY_RETURNED)
        return replay->end == REPLAY_HUNG
                   ? "did not end in time"
                   : text_format("crashed with %s", text_signal(replay->status));
    struct call again = *plan_target(plan)->call;
    again.status = replay->status;
    again.result = again.args;
    if (replay->overrun_bytes)
        return text_format(
            "returned %s, and wrote %s past the end of %s, into its guard zone",
            text_status(&again), text_plural(replay->overrun_bytes, "byte"),
            g_array_index(plan->buffers, struct buffer, replay->overrun_buffer).name);
    return text_format(
        "returned %s%s", text_status(&again),
        replay->work_status
            ? text_format(", and its work ended with the driver's error %d", replay->work_status)
            : "");
}

static const char *verdict(const struct plan *plan, const struct replay *alone,
                           const struct replay *short_of_memory) {
    const struct call *call = plan_target(plan)->call;
    bool has_overrun =
        alone->overrun_bytes &&
        !g_array_index(plan->buffers, struct buffer, alone->overrun_buffer).is_stand_in;
    if (plan->launch.may_lack_variables && (has_failed(alone) || alone->with_captured.is_mismatch))
        return "not known: it fails or differs here, but the program had used __device__ "
               "variables, and those have their initial values here";
    // A kernel's fault comes after its call has returned.
    if (alone->work_status && !plan->has_outputs && plan->may_have_faulted)
        return plan->contents->len
                   ? "its work fails alone, so the fault is in this call or its data"
                   : "its work fails alone, with made-up inputs";
    if (has_failed(alone) && call_succeeded(call) && !has_overrun)
        return plan->has_outputs || !plan->buffers->len
                   ? "fails here, though it did not when it was recorded"
                   : "fails here, though it did not when it was recorded; not all of its inputs "
                     "were restored, so that says nothing against it";
    if (has_failed(alone) && alone->end == REPLAY_RETURNED && call->result &&
        alone->status != call->status)
        return "fails here too, and in another way than it did";
    if (has_failed(alone))
        return "fails always, so the arguments are at fault";
    if (short_of_memory && has_failed(short_of_memory))
        return "fails only when memory is short";
    if (alone->with_captured.is_mismatch)
        return "passes, with another result than was captured";
    return call_succeeded(call) ? "passes, as it did when it was recorded"
                                : "passes alone, so something earlier is at fault, or something "
                                  "that a trace does not hold";
}

static void print_agreement(const char *other, const struct agreement *agreement) {
    const struct difference *difference = &agreement->difference;
    const struct range *range = agreement->range;
    if (range && !difference->count)
        printf("  matches %s exactly\n", other);
    else if (range && !is_floating(range->format))
        printf("  differs from %s: %s of %s\n", other, text_plural(difference->count, "byte"),
               text_safe(range->name));
    else if (range)
        printf("  %s %s: %s (%s) is off by up to %.1e at magnitude %.1e; %.1e relative; %s\n",
               agreement->is_mismatch ? "differs from" : "matches", other, text_safe(range->name),
               format_title(range->format), difference->absolute, difference->scale,
               difference->relative, text_plural(difference->ulps, "ULP"));
}

static void print_run(const char *title, const struct plan *plan, const struct replay *replay) {
    printf("%s: %s\n", title, result_text(plan, replay));
    print_agreement("the captured output", &replay->with_captured);
    print_agreement("the float64 reference", &replay->with_reference);
    print_agreement("the run with TF32", &replay->with_first_run);
}

static void try_without_tf32(const struct plan *plan, struct conditions conditions,
                             const struct replay *first) {
    conditions.is_without_tf32 = true;
    struct replay exact = plan_execute(plan, conditions);
    if (exact.end == REPLAY_IMPOSSIBLE || has_failed(&exact)) {
        printf("precision: the call cannot be made as it was without TF32 (%s)\n",
               exact.end == REPLAY_IMPOSSIBLE ? exact.text : result_text(plan, &exact));
        return;
    }
    print_run("without TF32", plan, &exact);
    const struct agreement *change = &exact.with_first_run;
    if (exact.with_reference.is_mismatch)
        puts("precision: TF32 does not explain the difference from the reference");
    else if (first->with_reference.is_mismatch)
        puts("precision: TF32 explains the difference from the reference");
    else if (change->is_mismatch)
        printf("precision: TF32 changes %s by up to %.1e, which is more than float32 rounding\n",
               text_safe(change->range->name), change->difference.absolute);
    else
        puts("precision: TF32 makes no difference here");
}

// Returns the exit status.
static int run_all(const struct plan *plan, struct conditions conditions) {
    struct replay runs[2];
    for (int i = 0; i <= plan->was_short; i++) {
        conditions.fills_card = i;
        runs[i] = plan_execute(plan, conditions);
        if (runs[i].end == REPLAY_IMPOSSIBLE) {
            complain("cannot replay here: %s", runs[i].text);
            return EXIT_USAGE;
        }
        print_run(i ? text_format("with %s free", text_bytes(plan->free_bytes)) : "alone", plan,
                  &runs[i]);
    }
    bool fails = has_failed(&runs[0]) || has_failed(&runs[plan->was_short]);
    if (!fails && conditions.outputs)
        try_without_tf32(plan, conditions, &runs[0]);
    printf("verdict: %s\n", verdict(plan, &runs[0], plan->was_short ? &runs[1] : NULL));
    return fails || runs[0].with_captured.is_mismatch;
}

static int say_why(const struct plan *plan, unsigned seconds) {
    struct cures cures = find_cures(plan, seconds);
    g_autoptr(GPtrArray) texts = cures.texts;
    if (cures.unchanged.end == REPLAY_IMPOSSIBLE) {
        complain("cannot replay here: %s", cures.unchanged.text);
        return EXIT_USAGE;
    }
    printf("recorded: %s\n", text_call(plan_target(plan)->call));
    cures.unchanged.overrun_bytes = 0;
    print_run("alone", plan, &cures.unchanged);
    if (cures.unchanged.end != REPLAY_RETURNED || !cures.unchanged.status) {
        complain("--why is for a call that is rejected, and this one is not, here and alone");
        return EXIT_USAGE;
    }
    FOR_EACH (const char, text, texts)
        printf("passes when: %s\n", text_safe(text));
    printf("%s in %s%s\n",
           texts->len ? "found" : "no change of one or two values was found to make it pass",
           text_plural(cures.trials, "trial"),
           cures.ran_out_of_time ? "; --time-limit ended the search" : "");
    return !texts->len;
}

int command_replay(int argc, char **argv) {
    g_autofree char *id = NULL;
    int seconds = DEFAULT_SECONDS;
    gboolean runs_device_code = FALSE;
    gboolean asks_why = FALSE;
    const GOptionEntry options[] = {
        CALL_OPTION(id),
        {"time-limit", 0, 0, G_OPTION_ARG_INT, &seconds, "For each run, and for all of --why (60)",
         "SECONDS"},
        {"why", 0, 0, G_OPTION_ARG_NONE, &asks_why,
         "Vary a rejected call's arguments until it passes", NULL},
        {"run-device-code", 0, 0, G_OPTION_ARG_NONE, &runs_device_code,
         "Allow a launch, which runs code that is in the trace", NULL},
        {0},
    };
    parse_options(&argc, argv, "[TRACE]", options);
    if (seconds < 1) {
        complain("--time-limit must be at least 1");
        return EXIT_USAGE;
    }
    struct trace *trace = open_trace(argc, argv);
    struct plan *plan = plan_or_exit(trace, id);
    const struct planned_call *target = plan_target(plan);
    size_t size = 0;
    bool tries_precision = plan->may_use_tf32 && !plan->was_without_tf32 && !plan->was_short;
    for (unsigned i = 0; tries_precision && i < plan->ranges->len; i++)
        size += g_array_index(plan->ranges, struct range, i).bytes;
    uint8_t *outputs = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int status = EXIT_USAGE;
    if (asks_why && plan->launch.name) {
        complain("--why is for calls of libraries, and this is a launch");
    } else if (asks_why) {
        status = say_why(plan, (unsigned)seconds);
    } else if (plan->launch.name && !runs_device_code) {
        complain("this launch runs device code out of the trace; if you trust it, add "
                 "--run-device-code");
    } else {
        printf("recorded: %s\n", text_call(target->call));
        if (plan->buffers->len)
            puts(plan->has_outputs ? "inputs: as captured"
                 : plan->contents->len
                     ? "inputs: as far as they were captured; no output can be compared"
                     : "inputs: from a seed");
        status =
            run_all(plan, (struct conditions){.seconds = (unsigned)seconds,
                                              .outputs = outputs == MAP_FAILED ? NULL : outputs});
    }
    plan_free(plan);
    return finish_command(trace, status);
}
