#include "tracer/read/cut.h"

void cut_read(struct process *process, const GByteArray *text) {
    json_auto_t *cut = json_loadb((const char *)text->data, text->len, 0, NULL);
    const json_t *streams = json_object_get(cut, "streams");
    for (size_t i = 0; i < json_array_size(streams); i++) {
        uint64_t index = row_key(json_array_get(streams, i));
        struct cut_stream row = {0};
        if (index == CATALOG_STREAM || index >= process->streams->len)
            continue;
        row_load(json_array_get(streams, i), &row, SAVED(cut_stream));
        struct stream *stream = process->streams->pdata[index];
        stream->cut = row.cut;
        stream->first_sequence = row.first_sequence;
        process->removed_calls += row.removed_calls;
    }
    process->kept_calls = (uint64_t)json_integer_value(json_object_get(cut, "kept"));
    json_decref(process->tallies);
    process->tallies = json_incref(json_object_get(cut, "tallies"));
    if (!process->tallies || json_is_true(json_object_get(process->tallies, "has_gap")))
        trace_add_problem(process->trace,
                          "what the oldest calls of %s had allocated and set up is not known",
                          base_name(process->stem));
}
