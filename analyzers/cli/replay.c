#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/replay/execute.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"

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
    if (has_failed(alone) && call_succeeded(call) && !alone->overrun_bytes)
        return "fails here, though it did not when it was recorded";
    if (has_failed(alone) && alone->end == REPLAY_RETURNED && call->result &&
        alone->status != call->status)
        return "fails here too, and in another way than it did";
    if (has_failed(alone))
        return "fails always, so the arguments are at fault";
    if (short_of_memory && has_failed(short_of_memory))
        return "fails only when memory is short";
    return call_succeeded(call) ? "passes, as it did when it was recorded"
                                : "passes alone, so something earlier is at fault, or something "
                                  "that a trace does not hold";
}

int command_replay(int argc, char **argv) {
    g_autofree char *id = NULL;
    int seconds = DEFAULT_SECONDS;
    const GOptionEntry options[] = {
        CALL_OPTION(id),
        {"time-limit", 0, 0, G_OPTION_ARG_INT, &seconds, "For each run (60)", "SECONDS"},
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
    printf("recorded: %s\n", text_call(target->call, target->factor_bytes));
    struct replay runs[2];
    for (int i = 0; i <= plan->was_short; i++) {
        runs[i] = plan_execute(plan, i, (unsigned)seconds);
        if (runs[i].end == REPLAY_IMPOSSIBLE) {
            complain("cannot replay here: %s", runs[i].text);
            return finish_command(trace, EXIT_USAGE);
        }
        printf("%s: %s\n", i ? text_format("with %s free", text_bytes(plan->free_bytes)) : "alone",
               result_text(plan, &runs[i]));
    }
    bool fails = has_failed(&runs[0]) || has_failed(&runs[plan->was_short]);
    printf("verdict: %s\n", verdict(plan, &runs[0], plan->was_short ? &runs[1] : NULL));
    plan_free(plan);
    return finish_command(trace, fails);
}
