// straggler: one rank keeps the others waiting, step after step.

#include "analyzers/rules/ranks.h"
#include "analyzers/rules/rules.h"

// More than clocks differ by within a host, and between hosts that keep them in step.
#define LATE_NS INT64_C(10000000)
#define LATE_BETWEEN_HOSTS_NS INT64_C(50000000)

enum { LEAST_TIMES = 8, MOST_LOOKED_AT = 128 };

// The last to make one collective, and by how much.
struct arrival {
    const struct member *member;
    const struct exchange *operation;
    int64_t late_ns;
};

static struct arrival last_arrival(const struct group *group, uint64_t number) {
    struct arrival last = {0};
    int64_t second_ns = 0;
    FOR_EACH (const struct member, member, group->whole) {
        const struct exchange *operation =
            sequence_from(&member->communicator->collectives, number);
        if (!operation || operation->number != number || !operation->form)
            return (struct arrival){0};
        int64_t last_ns = last.operation ? last.operation->call.time_ns : 0;
        second_ns = MAX(second_ns, MIN(last_ns, operation->call.time_ns));
        if (operation->call.time_ns >= last_ns)
            last = (struct arrival){member, operation, 0};
    }
    last.late_ns = last.operation ? last.operation->call.time_ns - second_ns : 0;
    return last;
}

static struct finding *examine_group(const struct group *group, int64_t least_ns) {
    uint64_t end = UINT64_MAX;
    FOR_EACH (const struct member, member, group->whole)
        end = MIN(end, member->communicator->collectives.count);
    struct arrival latest = {0};
    unsigned times = 0;
    unsigned others = 0;
    int64_t total_ns = 0;
    // The first is the group's creation.
    for (uint64_t number = end; number > 1 && end - number < MOST_LOOKED_AT && others <= times / 8;
         number--) {
        struct arrival arrival = last_arrival(group, number);
        if (arrival.late_ns < least_ns)
            continue;
        latest = latest.member ? latest : arrival;
        others += arrival.member != latest.member;
        times += arrival.member == latest.member;
        total_ns += arrival.member == latest.member ? arrival.late_ns : 0;
    }
    if (times < LEAST_TIMES)
        return NULL;
    const struct process *process = latest.member->state->process;
    struct finding *finding =
        finding_new(RULE_STRAGGLER, process, latest.operation->call.time_ns,
                    "rank %s was the last to reach %u recent collectives, by %s on average",
                    rank_of_member(latest.member), times, text_duration(total_ns / times));
    finding->severity = SEVERITY_NOTE;
    finding->is_minor = true;
    finding->stack = latest.operation->form->stack;
    finding_add(finding, "that is when its program made the calls, by the clock of %s",
                process->host);
    finding->fix = "Look at what this rank does and the others do not: logging, loading data, "
                   "larger batches, or sharing its cores or its GPU.";
    return finding;
}

void examine_stragglers(const struct model *model, GPtrArray *findings) {
    FOR_EACH (const struct group, group, model->job.groups) {
        struct finding *finding =
            group->whole->len > 1
                ? examine_group(group, model->trace->has_hosts ? LATE_BETWEEN_HOSTS_NS : LATE_NS)
                : NULL;
        if (finding)
            g_ptr_array_add(findings, finding);
    }
    decline("no rank was late time after time");
}
