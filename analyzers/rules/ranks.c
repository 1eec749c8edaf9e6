// A job of several ranks: the one that the others wait for, and those that only followed.

#include "analyzers/rules/blame.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/rules/rules.h"

#include <inttypes.h>

#define WAITED_NS INT64_C(1000000000)
#define SURELY_HUNG_NS INT64_C(60000000000)

enum { MOST_LISTED = 8 };

static int compare_ranks(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

// "rank 2", or "ranks 0, 1, 3"; the items are texts.
static const char *ranks_text(GPtrArray *ranks) {
    g_ptr_array_sort(ranks, compare_ranks);
    return text_format("rank%s %s", ranks->len > 1 ? "s" : "", text_list(ranks, MOST_LISTED));
}

static const char *rank_of(const struct process *process, int otherwise) {
    int rank = process->rank >= 0 ? process->rank : otherwise;
    return rank >= 0 ? text_format("%d", rank) : text_format("? (process %d)", process->pid);
}

static const struct call *last_open_call(const struct state *state) {
    const struct call *found = NULL;
    FOR_EACH (const struct failure, unfinished, state->failures.unfinished)
        if (is_last_call(state, unfinished->call))
            found = unfinished->call;
    return found;
}

// What became of the rank that is behind.
static void add_fate(struct finding *finding, const struct member *member) {
    const struct state *state = member->state;
    const struct process *process = state->process;
    const char *who = text_format("rank %s", rank_of(process, member->communicator->rank));
    const struct collective *last =
        communicator_from(member->communicator, member->communicator->count);
    finding_add(finding, "%s (process %d on %s) %s", who, process->pid, process->host,
                ending_text(process));
    FOR_EACH (const struct event, event, process->events) {
        const char *place = event->kind == EVENT_EXCEPTION
                                ? stack_place(process, read_event_exception(event).stack, NULL)
                                : NULL;
        if (place)
            finding_add(finding, "%s raised %s at %s", who, read_event_exception(event).type,
                        place);
    }
    if (last)
        finding_add(finding, "its last call in that group was %s", mark_text(&last->call));
    struct call_mark open =
        last_open_call(state) ? call_mark(last_open_call(state)) : (struct call_mark){0};
    if (open.track && (!last || open.number != last->call.number))
        finding_add(finding, "it is itself inside %s", mark_text(&open));
}

// For how long it has been, or was, left with a collective that cannot end.
static int64_t waited_ns(const struct member *member, const struct collective *collective) {
    const struct process *process = member->state->process;
    bool has_finished = !process->is_running && !ended_badly(process);
    return has_finished ? 0 : MAX(process->end_ns - collective->call.time_ns, 1);
}

static void add_absent(GPtrArray *behind, const GArray *members) {
    int size = g_array_index(members, struct member, 0).communicator->size;
    g_autoptr(GHashTable) present = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < members->len; i++)
        g_hash_table_add(present, KEY(g_array_index(members, struct member, i).communicator->rank));
    for (int rank = 0; rank < size && behind->len <= MOST_LISTED; rank++)
        if (!g_hash_table_contains(present, KEY(rank)))
            g_ptr_array_add(behind, (void *)text_format("%d", rank));
}

// Whether every member that is seen is still in, or failed in, the call that makes the group.
static bool is_still_forming(const GArray *members) {
    for (unsigned i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);
        const struct call *open = last_open_call(member->state);
        if (!open || open->track != member->communicator->created.track ||
            open->number != member->communicator->created.number)
            return false;
    }
    return true;
}

static struct finding *examine_group(const GArray *members) {
    const struct member *all = (const struct member *)members->data;
    uint64_t least = is_still_forming(members) ? 0 : UINT64_MAX;
    for (unsigned i = 0; i < members->len; i++)
        least = MIN(least, all[i].communicator->count);
    g_autoptr(GPtrArray) behind = g_ptr_array_new();
    g_autoptr(GPtrArray) waiting = g_ptr_array_new();
    const struct member *longest = NULL;
    const struct collective *stuck = NULL;
    bool has_casualty = false;
    for (const struct member *member = all; member < all + members->len; member++) {
        const struct collective *next = communicator_from(member->communicator, least + 1);
        g_ptr_array_add(next ? waiting : behind,
                        (void *)rank_of(member->state->process, member->communicator->rank));
        has_casualty |= !next && fatal_failure(member->state);
        if (next && (!stuck || waited_ns(member, next) > waited_ns(longest, stuck))) {
            longest = member;
            stuck = next;
        }
    }
    if (!least)
        add_absent(behind, members);
    // At any moment some ranks are ahead, so only a long wait or a failure says anything.
    if (!stuck || !behind->len || waited_ns(longest, stuck) < (has_casualty ? 1 : WAITED_NS))
        return NULL;
    const struct process *process = longest->state->process;
    struct finding *finding = finding_new(RULE_UNFINISHED_CALL, process, stuck->call.time_ns,
                                          "%s %s the %s that %s %s in", ranks_text(behind),
                                          process->is_running ? "has not reached" : "never reached",
                                          mark_name(&stuck->call), ranks_text(waiting),
                                          !process->is_running ? "waited"
                                          : waiting->len > 1   ? "wait"
                                                               : "waits");
    finding->stack = stuck->call.stack;
    finding->is_about_a_group = true;
    finding_add(finding,
                "it is collective %" PRIu64 " of its group, and was begun %s before %s: %s",
                stuck->number, text_duration(waited_ns(longest, stuck)),
                process->is_running ? "now" : "the end", mark_text(&stuck->call));
    for (unsigned i = 0, shown = 0; i < members->len && shown < MOST_LISTED / 2; i++) {
        if (all[i].communicator->count != least)
            continue;
        add_fate(finding, &all[i]);
        finding->awaited = all[i].state->process;
        shown++;
    }
    if (!least)
        finding_add(finding,
                    "no traced process has made that call as %s; it may be one that is not traced",
                    ranks_text(behind));
    finding->fix =
        "Every rank must make the same collectives in the same order. Look at what the "
        "missing rank did after its last one: an exception, a branch on the rank, or fewer "
        "batches than the others.";
    if (process->is_running)
        finding->severity =
            waited_ns(longest, stuck) > SURELY_HUNG_NS ? SEVERITY_WARNING : SEVERITY_NOTE;
    return finding;
}

void examine_groups(const struct model *model, GPtrArray *findings) {
    // A rank whose calls are missing would seem to be behind.
    decline(model->job.has_gaps ? "calls of some rank are missing" : "no rank waited for another");
    if (model->job.has_gaps)
        return;
    FOR_EACH_VALUE (const GArray, members, model->job.groups) {
        struct finding *finding = examine_group(members);
        if (finding)
            g_ptr_array_add(findings, finding);
    }
}

static bool is_other_rank(const struct finding *a, const struct finding *b) {
    return a->process->rank >= 0 && b->process->rank >= 0 && a->process->rank != b->process->rank;
}

// It hung, was killed in a call, or had NCCL fail, and no cause of its own is known.
static bool only_followed(const struct finding *later, const struct finding *first) {
    bool has_waited =
        later->rule == RULE_UNFINISHED_CALL && !signal_is_crash(later->process->signal);
    bool lost_a_peer = later->call && call_library(later->call)->traits & LIBRARY_COMMUNICATES &&
                       (later->rule == RULE_UNEXPLAINED || later->rule == RULE_IGNORED_ERROR);
    if (first->is_about_a_group)
        return (has_waited || lost_a_peer) && !later->is_about_a_group &&
               (later->suspects ||
                (later->call && call_time_ns(later->call) >= first->time_ns - WAITED_NS));
    return first->severity == SEVERITY_ERROR && is_other_rank(later, first) &&
           (first->rule != RULE_UNFINISHED_CALL || signal_is_crash(first->process->signal)) &&
           (has_waited || (lost_a_peer && later->time_ns > first->time_ns));
}

// The failure of the rank that the others wait for comes first, even if nothing explains it.
static void put_awaited_first(GPtrArray *findings) {
    const struct finding *first = findings->pdata[0];
    for (guint i = 1; first->awaited && i < findings->len; i++) {
        const struct finding *later = findings->pdata[i];
        if (later->process == first->awaited && later->severity == SEVERITY_ERROR &&
            later->rule == RULE_UNEXPLAINED &&
            !(call_library(later->call)->traits & LIBRARY_COMMUNICATES)) {
            g_ptr_array_insert(findings, 0, g_ptr_array_remove_index(findings, i));
            return;
        }
    }
}

void fold_followers(GPtrArray *findings) {
    if (!findings->len)
        return;
    put_awaited_first(findings);
    struct finding *first = findings->pdata[0];
    g_autoptr(GPtrArray) same = g_ptr_array_new();
    g_autoptr(GPtrArray) followers = g_ptr_array_new();
    for (guint i = 1; i < findings->len;) {
        const struct finding *later = findings->pdata[i];
        const char *rank = rank_of(later->process, -1);
        bool is_same = first->severity == SEVERITY_ERROR && later->severity == SEVERITY_ERROR &&
                       is_other_rank(later, first) && later->rule == first->rule &&
                       first->rule != RULE_UNFINISHED_CALL && later->call && first->call &&
                       strcmp(call_name(later->call), call_name(first->call)) == 0;
        if (!is_same && !only_followed(later, first)) {
            i++;
            continue;
        }
        GPtrArray *ranks = is_same ? same : followers;
        if (later->is_about_a_group)
            finding_add(first, "then %s", later->summary);
        else if (!g_ptr_array_find_with_equal_func(ranks, rank, g_str_equal, NULL))
            g_ptr_array_add(ranks, (void *)rank);
        first->count += is_same ? later->count : 0;
        finding_free(g_ptr_array_remove_index(findings, i));
    }
    if (same->len)
        finding_add(first,
                    "rank %d failed first, by the hosts' clocks; %s then failed in the same way",
                    first->process->rank, ranks_text(same));
    if (followers->len && !first->is_about_a_group)
        finding_add(first, "rank %d failed first; %s only followed", first->process->rank,
                    ranks_text(followers));
}
