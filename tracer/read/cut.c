#include "tracer/read/cut.h"

void cut_read(struct process *process, const GByteArray *text) {
    json_auto_t *cut = json_loadb((const char *)text->data, text->len, 0, NULL);
    const json_t *tracks = json_object_get(cut, "streams");
    for (size_t i = 0; i < json_array_size(tracks); i++) {
        uint64_t index = row_key(json_array_get(tracks, i));
        struct cut_track row = {0};
        if (index == CATALOG_TRACK || index >= process->tracks->len)
            continue;
        row_load(json_array_get(tracks, i), &row, SAVED(cut_track));
        struct track *track = process->tracks->pdata[index];
        track->cut = row.cut;
        track->first_sequence = row.first_sequence;
        process->removed_calls += row.removed_calls;
    }
    process->kept_calls = (uint64_t)json_integer_value(json_object_get(cut, "kept"));
    json_decref(process->saved_state);
    process->saved_state = json_incref(json_object_get(cut, "tallies"));
    if (!process->saved_state || json_is_true(json_object_get(process->saved_state, "has_gap")))
        trace_add_problem(process->trace,
                          "what the oldest calls of %s had allocated and set up is not known",
                          base_name(process->stem));
}
