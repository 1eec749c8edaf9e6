// Diagnoses a trace in turns, and says on stderr how many calls were not left for the end.
// usage: follow_trace TRACE [TURNS]
// Without TURNS it takes turns, as the launcher does, until a file named "finish" is there.

#include "analyzers/model/follower.h"
#include "analyzers/output/findings.h"
#include "analyzers/rules/rules.h"

#include <inttypes.h>
#include <unistd.h>

static void take_turns(struct follower *follower, long turns) {
    for (long turn = 1; turn <= turns; turn++) {
        g_free(follower_wake(follower, NULL));
        FOR_EACH (struct process, process, follower->trace->processes)
            follower_follow(follower, process,
                            process->start_ns +
                                (process->end_ns - process->start_ns) * turn / turns);
        trace_rest(follower->trace);
    }
}

int main(int argc, char **argv) {
    struct follower *follower = follower_new(argv[1]);
    struct trace *trace = follower->trace;
    if (argc > 2)
        take_turns(follower, strtol(argv[2], NULL, 10));
    for (; argc == 2 && access("finish", F_OK) != 0; g_usleep(20000))
        follower_advance(follower, NULL);
    g_autofree char *error = follower_wake(follower, NULL);
    if (error)
        return 2;
    uint64_t calls = 0;
    FOR_EACH_VALUE (const struct state, state, follower->states)
        calls += state->progress.has_missed_entries ? 0 : state->calls;
    fprintf(stderr, "%" PRIu64 "\n", calls);
    struct model *model = follower_finish(follower);
    g_autoptr(GPtrArray) findings = diagnose(model);
    findings_print(stdout, findings, false);
    printf("%" PRIu64 " calls\n", model->calls);
    model_free(model);
    trace_close(trace);
    return 0;
}
