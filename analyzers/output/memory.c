#include "analyzers/machine/facts.h"
#include "analyzers/output/timeline.h"
#include "analyzers/output/views.h"
#include "analyzers/rules/finding.h"
#include "analyzers/rules/frameworks.h"
#include "tracer/read/cursor.h"

enum { MOST_HOLDERS = 15 };

static const char *const kind_names[MEMORY_KIND_COUNT] = {
    "device", "managed", "track-ordered",  "virtual-memory",
    "array",  "mapped",  "addresses only", "pinned host"};

static json_t *holder_rows(const struct state *state, bool is_at_peak) {
    g_autoptr(GArray) holders =
        (is_at_peak ? memory_holders_at_peak : memory_holders)(&state->memory);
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

// `then` is the state at the call, or NULL for the peak.
static json_t *snapshot(const struct state *end, const struct state *then, struct call_mark at) {
    json_t *holders = holder_rows(then ? then : end, !then);
    json_t *owners = owner_rows(holders);
    uint64_t peak = end->memory.peak_bytes;
    return json_pack("{si so ss sI so so sI so}", "pid", end->process->pid, "host",
                     json_text(end->process->host), "at", text_call_id(at.track, at.number),
                     "bytes", (json_int_t)(then ? then->memory.total_bytes : peak), "owners",
                     owners, "holders", holders, "peak_bytes", (json_int_t)peak, "never_freed",
                     holder_rows(end, false));
}

json_t *memory_at_peaks(const struct model *model) {
    json_t *processes = json_array();
    FOR_EACH (const struct process, process, model->trace->processes) {
        const struct state *state = model_state(model, process);
        if (state->memory.peak.track)
            json_array_append_new(processes, snapshot(state, NULL, state->memory.peak));
    }
    return json_pack("{so}", "processes", processes);
}

json_t *memory_at_call(const struct model *model, unsigned track, uint64_t number) {
    if (track > model->trace->tracks->len)
        return NULL;
    const struct process *process =
        ((struct track *)model->trace->tracks->pdata[track - 1])->process;
    struct state *state = state_new(process, HISTORY_NONE);
    struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_EFFECT);
    json_t *memory = NULL;
    for (const struct call *call; !memory && (call = cursor_next(cursor));) {
        state_follow(state, call);
        if (call_contains(call, track, number))
            memory = json_pack("{s[o]}", "processes",
                               snapshot(model_state(model, process), state, call_mark(call)));
    }
    cursor_free(cursor);
    state_free(state);
    return memory;
}

void memory_print(const json_t *memory, const struct model *model, GHashTable *timelines) {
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
        const struct process *owner =
            ((struct track *)
                 model->trace->tracks->pdata[strtoul(member_text(process, "at"), NULL, 10) - 1])
                ->process;
        const char *who = text_process(owner);
        printf("%s%c%s held %s at call %s%s\n\n", i ? "\n" : "", g_ascii_toupper(*who), who + 1,
               text_bytes((uint64_t)bytes), member_text(process, "at"),
               bytes == peak ? ", its peak"
                             : text_format("; its peak was %s", text_bytes((uint64_t)peak)));
        timeline_print(g_hash_table_lookup(timelines, owner));
        table_print(json_object_get(process, "owners"), owners, MOST_HOLDERS);
        putchar('\n');
        table_print(json_object_get(process, "holders"), holders, MOST_HOLDERS);
        if (json_array_size(json_object_get(process, "never_freed")))
            puts("\nNever freed (pools keep their memory until exit):\n");
        table_print(json_object_get(process, "never_freed"), holders, MOST_HOLDERS);
    }
}
