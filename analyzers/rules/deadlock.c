// collective-mismatch: ranks wait for each other in a circle.

#include "analyzers/rules/ranks.h"
#include "analyzers/rules/rules.h"
#include "analyzers/rules/suspects.h"

// The operation that a process is held up in.
struct holdup {
    const struct member *member;
    const struct channel *channel; // NULL for a collective
    const struct exchange *operation;
    int64_t until_ns; // what it was given after this has not begun
    const struct holdup *awaits;
    const struct holdup *reached_from; // the start of the walk that came by
};

static void consider(struct holdup *holdup, const struct member *member,
                     const struct channel *channel) {
    const struct sequence *sequence =
        channel ? &channel->transfers : &member->communicator->collectives;
    const struct exchange *operation = sequence_until(sequence, holdup->until_ns);
    if (operation && operation->form &&
        (!holdup->operation || operation->call.time_ns > holdup->operation->call.time_ns)) {
        holdup->member = member;
        holdup->channel = channel;
        holdup->operation = operation;
    }
}

// When the call was made that its GPU, or else the process itself, has long stood in; or -1.
static int64_t stuck_since(const struct state *state) {
    struct suspects suspects = suspects_of_stall(state, WAITED_NS);
    g_autoptr(GPtrArray) all = suspects.all;
    const struct call *open = last_open_call(state);
    int64_t time_ns = -1;
    FOR_EACH (const struct suspect, suspect, all) {
        // Operations that run side by side, or inside a graph, do not show which is ahead.
        if (!suspect_communicates(suspect) || suspect->graph.track || all->len > 1)
            return -1;
        time_ns = suspect->launch.call.time_ns;
    }
    if (time_ns < 0 && open && call_library(open)->traits & LIBRARY_COMMUNICATES &&
        state->process->end_ns - call_time_ns(open) > WAITED_NS)
        return call_time_ns(open);
    return time_ns;
}

// Returns the holdup of the member if that keeps it from beginning its side of the operation.
static const struct holdup *blocker(GHashTable *holdups, const struct member *member,
                                    const struct sequence *sequence, uint64_t number) {
    const struct holdup *holdup = g_hash_table_lookup(holdups, member->state);
    const struct exchange *own = sequence_from(sequence, number);
    bool has_begun = holdup && number <= sequence->count &&
                     (!own || own->number != number || own->call.time_ns <= holdup->until_ns);
    return holdup && holdup->operation && !has_begun ? holdup : NULL;
}

static const struct holdup *find_awaited(const struct job *job, GHashTable *holdups,
                                         const struct holdup *holdup) {
    const struct communicator *own = holdup->member->communicator;
    const struct group *group = group_of(job, own);
    uint64_t number = holdup->operation->number;
    if (holdup->channel) {
        const struct member *peer = channel_peer(group, own, holdup->channel);
        return peer ? blocker(holdups, peer,
                              communicator_transfers(peer->communicator, own->rank,
                                                     !holdup->channel->sends),
                              number)
                    : NULL;
    }
    FOR_EACH (const struct member, member, group->whole) {
        const struct holdup *found =
            blocker(holdups, member, &member->communicator->collectives, number);
        if (found && found != holdup)
            return found;
    }
    return NULL;
}

static struct finding *describe(const struct holdup *start) {
    enum { MOST_SHOWN = 16 };
    g_autoptr(GPtrArray) ranks = g_ptr_array_new();
    bool has_several_groups = false;
    for (const struct holdup *each = start; each != start || !ranks->len; each = each->awaits) {
        g_ptr_array_add(ranks, (void *)rank_of_member(each->member));
        has_several_groups |=
            each->member->communicator->group != start->member->communicator->group;
    }
    struct finding *finding =
        finding_new(RULE_COLLECTIVE_MISMATCH, start->member->state->process,
                    start->operation->call.time_ns, "%s wait for each other in a circle%s",
                    ranks_text(ranks), has_several_groups ? ", in different communicators" : "");
    finding->is_about_a_group = true;
    finding->stack = start->operation->form->stack;
    const struct holdup *each = start;
    for (guint i = 0; i < MIN(ranks->len, MOST_SHOWN); i++, each = each->awaits)
        finding_add(finding, "rank %s waits for rank %s in %s%s", rank_of_member(each->member),
                    rank_of_member(each->awaits->member),
                    form_text(each->member->state->process, each->operation->form),
                    has_several_groups
                        ? text_format(", on the communicator from %s",
                                      mark_text(&each->member->communicator->created))
                        : "");
    finding->fix =
        has_several_groups
            ? "Use the communicators in the same order in every rank."
            : "Put sends and receives that need each other between ncclGroupStart and ncclGroupEnd "
              "(in PyTorch, batch_isend_irecv), or have one side receive first.";
    return finding;
}

struct finding *finding_of_deadlock(const struct model *model) {
    g_autoptr(GHashTable) holdups = g_hash_table_new(NULL, NULL);
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(g_free);
    FOR_EACH (const struct group, group, model->job.groups) {
        FOR_EACH (const struct member, member, group->whole) {
            struct holdup *holdup = g_hash_table_lookup(holdups, member->state);
            if (!holdup) {
                g_ptr_array_add(all, holdup = g_new0(struct holdup, 1));
                holdup->until_ns = stuck_since(member->state);
                g_hash_table_insert(holdups, (void *)member->state, holdup);
            }
            if (holdup->until_ns < 0)
                continue;
            consider(holdup, member, NULL);
            if (member->communicator->channels)
                FOR_EACH_VALUE (const struct channel, channel, member->communicator->channels)
                    consider(holdup, member, channel);
        }
    }
    FOR_EACH (struct holdup, holdup, all)
        holdup->awaits = holdup->operation ? find_awaited(&model->job, holdups, holdup) : NULL;
    FOR_EACH (const struct holdup, start, all) {
        struct holdup *at = (struct holdup *)start;
        for (; at && !at->reached_from; at = (struct holdup *)at->awaits)
            at->reached_from = start;
        if (at && at->reached_from == start)
            return describe(at);
    }
    return NULL;
}
