#include "analyzers/machine/facts.h"
#include "analyzers/model/keys.h"
#include "analyzers/output/timeline.h"
#include "analyzers/output/views.h"
#include "analyzers/rules/finding.h"
#include "analyzers/rules/frameworks.h"
#include "analyzers/rules/lines.h"
#include "tracer/read/cursor.h"

enum { MOST_HOLDERS = 15 };

static const char *const kind_names[MEMORY_KIND_COUNT] = {
    "device", "managed", "stream-ordered", "virtual-memory",
    "array",  "mapped",  "addresses only", "pinned host"};

static json_t *holder_rows(const struct state *state, bool is_at_peak) {
    g_autoptr(GArray) holders = is_at_peak ? holders_at_peak(&state->memory.holders, PEAK_OF_DEVICE)
                                           : holders_now(&state->memory.holders);
    json_t *rows = json_array();
    json_auto_t *index = json_object();
    for (unsigned i = 0; i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (holder->kind == MEMORY_BLOCK)
            continue;
        const char *place = stack_place(state->process, holder->site.stack, NULL);
        json_auto_t *name = json_text(text_format("%s %s %d %d", place, mark_name(&holder->site),
                                                  holder->device, holder->kind));
        json_t *row = json_object_get(index, json_string_value(name));
        if (!row) {
            row = json_pack("{si si si ss sb so ss so}", "bytes", 0, "allocations", 0, "device",
                            holder->device, "kind", kind_names[holder->kind], "on_device",
                            is_on_device(holder->kind), "owner", json_text(holder_owner(holder)),
                            "function", mark_name(&holder->site), "place",
                            json_text(place ? place : ""));
            json_object_set(index, json_string_value(name), row);
            json_array_append_new(rows, row);
        }
        table_add(row, "bytes", holder->bytes);
        table_add(row, "allocations", holder->count);
    }
    table_sort(rows, "bytes");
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

static json_t *pool_rows(const GArray *holders) {
    json_t *rows = json_array();
    bool is_listed[POOL_COUNT][MAX_DEVICES] = {0};
    for (unsigned i = 0; i < holders->len; i++) {
        const struct holder *holder = &g_array_index(holders, struct holder, i);
        if (!holder->pool || is_listed[holder->pool][holder->device])
            continue;
        is_listed[holder->pool][holder->device] = true;
        struct pool_use use = pool_use_of(holders, holder->pool, holder->device);
        g_autoptr(GPtrArray) lines = lines_of(holders, is_block_of, &use, 0);
        json_t *places = json_array();
        FOR_EACH (const struct line, line, lines)
            json_array_append_new(places, json_pack("{sI sI so}", "bytes", (json_int_t)line->bytes,
                                                    "count", (json_int_t)line->count, "place",
                                                    json_text(line->place)));
        json_array_append_new(rows, json_pack("{ss si sI sI sI so}", "name", holder_owner(holder),
                                              "device", use.device, "reserved_bytes",
                                              (json_int_t)use.reserved, "live_bytes",
                                              (json_int_t)use.live, "free_bytes",
                                              (json_int_t)pool_free(&use), "tensors", places));
    }
    return rows;
}

// Pools are fullest at another time than when they are largest.
static void add_pools(json_t *snapshot, const struct state *end, const struct state *then) {
    g_autoptr(GArray) holders = then ? holders_now(&then->memory.holders)
                                     : holders_at_peak(&end->memory.holders, PEAK_OF_BLOCKS);
    uint64_t key = end->memory.holders.peaks[PEAK_OF_BLOCKS].call;
    const char *at = member_text(snapshot, "at");
    FOR_EACH (const struct track, track, end->process->call_tracks)
        if (!then && key && key - call_key(track, 0) < call_key_of(1, 0))
            at = text_call_id(track, key - call_key(track, 0));
    json_object_set_new(snapshot, "pools", pool_rows(holders));
    json_object_set_new(snapshot, "pools_at", json_string(at));
}

// `then` is the state at the call, or NULL for the peak.
static json_t *snapshot(const struct state *end, const struct state *then, struct call_mark at) {
    json_t *holders = holder_rows(then ? then : end, !then);
    json_t *owners = owner_rows(holders);
    uint64_t peak = memory_peak_bytes(&end->memory);
    json_t *made = json_pack("{si so ss sI so so sI so}", "pid", end->process->pid, "host",
                             json_text(end->process->host), "at", text_call_id(at.track, at.number),
                             "bytes", (json_int_t)(then ? memory_now(&then->memory) : peak),
                             "owners", owners, "holders", holders, "peak_bytes", (json_int_t)peak,
                             "never_freed", holder_rows(end, false));
    add_pools(made, end, then);
    return made;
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

static void print_pools(const json_t *process) {
    static const struct column columns[] = {{"bytes", "size", CELL_BYTES},
                                            {"count", "tensors", CELL_COUNT},
                                            {"place", "made at", CELL_TEXT},
                                            {0}};
    const json_t *pools = json_object_get(process, "pools");
    for (size_t i = 0; i < json_array_size(pools); i++) {
        const json_t *pool = json_array_get(pools, i);
        printf("%s on GPU %d, at call %s: %s reserved, %s live, %s free\n\n",
               member_text(pool, "name"), (int)member_number(pool, "device"),
               member_text(process, "pools_at"),
               text_bytes((uint64_t)member_number(pool, "reserved_bytes")),
               text_bytes((uint64_t)member_number(pool, "live_bytes")),
               text_bytes((uint64_t)member_number(pool, "free_bytes")));
        table_print(json_object_get(pool, "tensors"), columns, MOST_HOLDERS);
        putchar('\n');
    }
    if (json_array_size(pools))
        puts("Allocated from CUDA (for a pool, the place is where it grew):\n");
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
        print_pools(process);
        table_print(json_object_get(process, "owners"), owners, MOST_HOLDERS);
        putchar('\n');
        table_print(json_object_get(process, "holders"), holders, MOST_HOLDERS);
        if (json_array_size(json_object_get(process, "never_freed")))
            puts("\nNever freed (pools keep their memory until exit):\n");
        table_print(json_object_get(process, "never_freed"), holders, MOST_HOLDERS);
    }
}
