#include "analyzers/machine/facts.h"
#include "analyzers/rules/finding.h"
#include "analyzers/rules/frameworks.h"
#include "analyzers/views/views.h"
#include "tracer/read/cursor.h"

enum { MOST_HOLDERS = 15 };

static const char *const kind_names[MEMORY_KIND_COUNT] = {
    "device", "managed", "stream-ordered", "virtual-memory",
    "array",  "mapped",  "addresses only", "pinned host"};

static json_t *holder_rows(const struct state *state) {
    g_autoptr(GArray) holders = memory_holders(&state->memory);
    json_t *rows = json_array();
    for (unsigned i = 0; i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        const char *place = stack_place(state->process, holder->site.stack, NULL);
        json_array_append_new(
            rows,
            json_pack("{sI sI si ss sb so ss so}", "bytes", (json_int_t)holder->bytes,
                      "allocations", (json_int_t)holder->count, "device", holder->device, "kind",
                      kind_names[holder->kind], "on_device", is_on_device(holder->kind), "owner",
                      json_text(holder_owner(holder)), "function", mark_name(&holder->site),
                      "place", json_text(place ? place : "")));
    }
    return rows;
}

static json_t *owner_rows(const json_t *holders) {
    json_t *rows = json_array();
    json_auto_t *index = json_object();
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);
        if (!json_is_true(json_object_get(holder, "on_device")))
            continue;
        json_t *row = table_row(rows, index, json_string_value(json_object_get(holder, "owner")));
        table_add(row, "bytes", (uint64_t)member_number(holder, "bytes"));
        table_add(row, "allocations", (uint64_t)member_number(holder, "allocations"));
    }
    table_sort(rows, "bytes");
    return rows;
}

static json_t *snapshot(const struct state *state, const struct call *call) {
    json_t *holders = holder_rows(state);
    json_t *owners = owner_rows(holders);
    return json_pack("{si ss sI so so}", "pid", state->process->pid, "at",
                     text_call_id(call->stream, call->number), "bytes",
                     (json_int_t)state->memory.total_bytes, "owners", owners, "holders", holders);
}

// A peak is known only at the end, so the trace is followed once to find it and once to stop there.
json_t *memory_gather(struct trace *trace, unsigned stream, uint64_t number) {
    struct model *whole = model_build(trace);
    struct model *model = model_new(trace);
    struct cursor *cursor = cursor_new(trace, ORDER_OF_EFFECT);
    json_t *processes = json_array();
    size_t wanted = stream != 0;
    FOR_EACH (const struct process, process, trace->processes)
        wanted += !stream && model_state(whole, process)->memory.peak.stream;
    for (const struct call *call;
         json_array_size(processes) < wanted && (call = cursor_next(cursor));) {
        const struct state *end = model_state(whole, call_process(call));
        model_follow(model, call);
        if (stream ? !call_contains(call, stream, number)
                   : call->stream != end->memory.peak.stream ||
                         call->number != end->memory.peak.number)
            continue;
        json_t *entry = snapshot(model_state(model, call_process(call)), call);
        json_object_set_new(entry, "peak_bytes", json_integer((json_int_t)end->memory.peak_bytes));
        json_object_set_new(entry, "never_freed", holder_rows(end));
        json_array_append_new(processes, entry);
    }
    cursor_free(cursor);
    model_free(model);
    model_free(whole);
    json_t *memory = json_pack("{so}", "processes", processes);
    if (stream && !json_array_size(processes))
        g_clear_pointer(&memory, json_decref);
    return memory;
}

void memory_print(const json_t *memory) {
    static const struct column owners[] = {{"bytes", "size", CELL_BYTES},
                                           {"allocations", "allocations", CELL_COUNT},
                                           {"name", "owner", CELL_TEXT},
                                           {0}};
    static const struct column holders[] = {{"bytes", "size", CELL_BYTES},
                                            {"allocations", "allocations", CELL_COUNT},
                                            {"device", "GPU", CELL_ID},
                                            {"kind", "kind", CELL_TEXT},
                                            {"function", "function", CELL_TEXT},
                                            {"place", "place", CELL_TEXT},
                                            {0}};
    const json_t *processes = json_object_get(memory, "processes");
    if (!json_array_size(processes))
        puts("No device memory was allocated.");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *process = json_array_get(processes, i);
        json_int_t bytes = member_number(process, "bytes");
        json_int_t peak = member_number(process, "peak_bytes");
        printf("%sProcess %d held %s at call %s%s\n\n", i ? "\n" : "",
               (int)member_number(process, "pid"), text_bytes((uint64_t)bytes),
               member_text(process, "at"),
               bytes == peak ? ", its peak"
                             : text_format("; its peak was %s", text_bytes((uint64_t)peak)));
        table_print(json_object_get(process, "owners"), owners, MOST_HOLDERS);
        putchar('\n');
        table_print(json_object_get(process, "holders"), holders, MOST_HOLDERS);
        if (json_array_size(json_object_get(process, "never_freed")))
            puts("\nNever freed (pools keep their memory until exit):\n");
        table_print(json_object_get(process, "never_freed"), holders, MOST_HOLDERS);
    }
}
