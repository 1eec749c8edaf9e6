#include "analyzers/model/model.h"

static void free_group(void *data) {
    struct group *group = data;
    g_ptr_array_unref(group->whole);
    g_ptr_array_unref(group->members);
    g_free(group);
}

static const struct communicator *communicator_at(const void *place) {
    return (*(struct member *const *)place)->communicator;
}

static int compare_ranks(const void *a, const void *b) {
    return COMPARE(communicator_at(a)->rank, communicator_at(b)->rank);
}

static int compare_keys(const void *first, const void *second) {
    const struct communicator *a = communicator_at(first);
    const struct communicator *b = communicator_at(second);
    return a->key != b->key ? COMPARE(a->key, b->key) : COMPARE(a->parent->rank, b->parent->rank);
}

// A split numbers its ranks by their keys, which takes all of them.
static void number(const struct job *job, struct group *group) {
    const struct communicator *first = communicator_at(group->members->pdata);
    const struct group *parent = first->parent ? group_of(job, first->parent) : NULL;
    bool is_split = parent && (int)parent->whole->len == parent->size;
    FOR_EACH (const struct member, member, group->members)
        is_split &= member->communicator->parent != NULL;
    if (is_split)
        g_ptr_array_sort(group->members, compare_keys);
    for (guint i = 0; is_split && i < group->members->len; i++) {
        struct communicator *each = ((struct member *)group->members->pdata[i])->communicator;
        each->rank = (int)i;
        each->size = (int)group->members->len;
    }
    g_ptr_array_sort(group->members, compare_ranks);
    group->size = first->size;
    FOR_EACH (struct member, member, group->members)
        if (!member->state->has_gap && !process_breaks_off(member->state->process) &&
            !member->communicator->is_lost)
            g_ptr_array_add(group->whole, member);
}

// The world is the first group that has each process which uses NCCL once, unless the environment
// knows of more ranks than that.
static void number_processes(struct model *model) {
    guint users = 0;
    int highest = -1;
    FOR_EACH_VALUE (const struct state, state, model->states) {
        users += state->communicators.all->len > 0;
        highest = MAX(highest, state->process->rank);
    }
    FOR_EACH (const struct group, group, model->job.groups) {
        if (group->members->len != users || users < 2 || group->size <= highest ||
            communicator_at(group->members->pdata)->parent)
            continue;
        g_autoptr(GHashTable) processes = g_hash_table_new(NULL, NULL);
        FOR_EACH (const struct member, member, group->members)
            g_hash_table_add(processes, (void *)member->state);
        if (g_hash_table_size(processes) != users)
            continue;
        FOR_EACH (const struct member, member, group->members)
            ((struct process *)member->state->process)->rank = member->communicator->rank;
        model->trace->has_ranks = true;
        return;
    }
}

void job_gather(struct model *model) {
    struct job *job = &model->job;
    job->groups = g_ptr_array_new_with_free_func(free_group);
    job->by_id = g_hash_table_new(hash_number, NULL);
    FOR_EACH (const struct process, process, model->trace->processes) {
        const struct state *state = model_state(model, process);
        FOR_EACH (struct communicator, communicator, state->communicators.all) {
            struct group *group = g_hash_table_lookup(job->by_id, KEY(communicator->group));
            if (!group) {
                group = g_new(struct group, 1);
                *group =
                    (struct group){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new(), -1};
                g_hash_table_insert(job->by_id, KEY(communicator->group), group);
                g_ptr_array_add(job->groups, group);
            }
            g_ptr_array_add(group->members, g_memdup2(&(struct member){state, communicator},
                                                      sizeof(struct member)));
        }
    }
    // A group comes after the one that it was split from.
    FOR_EACH (struct group, group, job->groups)
        number(job, group);
    number_processes(model);
}

void job_clear(struct job *job) {
    g_ptr_array_unref(job->groups);
    g_hash_table_unref(job->by_id);
}

const struct member *member_of_rank(const struct group *group, int rank) {
    const struct member *wanted =
        &(struct member){.communicator = &(struct communicator){.rank = rank}};
    struct member *const *found = rank >= 0 && group->whole->len
                                      ? bsearch(&wanted, group->whole->pdata, group->whole->len,
                                                sizeof(void *), compare_ranks)
                                      : NULL;
    return found ? *found : NULL;
}

const struct member *channel_peer(const struct group *group, const struct communicator *own,
                                  const struct channel *channel) {
    const struct member *peer =
        own->rank >= 0 && !own->lacks_transfers ? member_of_rank(group, channel->peer) : NULL;
    return peer && !peer->communicator->lacks_transfers ? peer : NULL;
}
