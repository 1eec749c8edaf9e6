#include "analyzers/model/model.h"

void job_gather(struct model *model) {
    struct job *job = &model->job;
    job->groups = g_hash_table_new_full(hash_number, NULL, NULL, (GDestroyNotify)g_array_unref);
    FOR_EACH (const struct process, process, model->trace->processes) {
        const struct state *state = model_state(model, process);
        job->has_gaps |= state->has_gap || process_breaks_off(process);
        FOR_EACH (const struct communicator, communicator, state->communicators.all) {
            void *key = KEY(communicator->group);
            if (!g_hash_table_contains(job->groups, key))
                g_hash_table_insert(job->groups, key,
                                    g_array_new(FALSE, FALSE, sizeof(struct member)));
            g_array_append_vals(g_hash_table_lookup(job->groups, key),
                                &(struct member){state, communicator}, 1);
        }
    }
}
