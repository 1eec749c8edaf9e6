#include "analyzers/output/export/perfetto.h"

#include "analyzers/output/export/protobuf.h"
#include "analyzers/output/findings.h"
#include "analyzers/rules/outcome.h"
#include "tracer/read/cursor.h"
#include "tracer/read/work.h"

// Field numbers and values of perfetto_trace.proto.
enum { TRACE_PACKET = 1 };
enum {
    PACKET_TIME = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT,
    PACKET_INTERNED,
    PACKET_FLAGS,
    PACKET_TRACK = 60
};
enum { STATE_IS_CLEARED = 1, STATE_IS_NEEDED };
enum { TRACK_UUID = 1, TRACK_NAME, TRACK_PROCESS, TRACK_THREAD, TRACK_PARENT, TRACK_COUNTER = 8 };
enum { OWNER_PID = 1, THREAD_TID, PROCESS_NAME = 6, COUNTER_UNIT = 3, UNIT_BYTES = 3 };
enum {
    EVENT_DETAIL = 4,
    EVENT_TYPE = 9,
    EVENT_NAME_ID,
    EVENT_TRACK,
    EVENT_CATEGORY = 22,
    EVENT_NAME,
    EVENT_VALUE = 30,
    EVENT_FLOW = 47,
    EVENT_FLOW_END
};
enum { SLICE_BEGIN = 1, SLICE_END, INSTANT, COUNTER };
enum { DETAIL_NAME_ID = 1, DETAIL_UNSIGNED = 3, DETAIL_SIGNED, DETAIL_TEXT = 6 };
enum { INTERNED_EVENT_NAME = 2, INTERNED_DETAIL_NAME, INTERNED_ID = 1, INTERNED_TEXT };

enum track_kind { OF_PROCESS, OF_THREAD, OF_RANGES, OF_SPAN, OF_MEMORY, OF_STREAM, OF_FINDINGS };
enum { FLUSH_BYTES = 1 << 16, PID_BITS = 22 };

struct exporter {
    FILE *file;
    GString *out, *aside;  // packets that must come first go aside while an event is being written
    struct index names[2]; // ids, by the address of the text
    uint64_t name_count, flows_before;
    struct index tracks;
    const struct process *process;
    uint64_t process_number, id_offset;
    GArray *work;
    GHashTable *depths; // of NVTX's ranges, by thread
    size_t packet, event;
};

static size_t begin_packet(GString *out, unsigned flags) {
    size_t packet = pb_begin(out, TRACE_PACKET);
    pb_number(out, PACKET_SEQUENCE, 1);
    pb_number(out, PACKET_FLAGS, flags);
    return packet;
}

// The text must last as long as the exporter.
static uint64_t interned(struct exporter *exporter, unsigned table, const char *text) {
    struct index *names = &exporter->names[table == INTERNED_DETAIL_NAME];
    if (!index_find(names, (uintptr_t)text)) {
        GString *out = exporter->aside;
        size_t packet = begin_packet(out, STATE_IS_NEEDED);
        size_t data = pb_begin(out, PACKET_INTERNED);
        size_t entry = pb_begin(out, table);
        pb_number(out, INTERNED_ID, ++exporter->name_count);
        pb_text(out, INTERNED_TEXT, text);
        pb_end(out, entry);
        pb_end(out, data);
        pb_end(out, packet);
        index_set(names, (uintptr_t)text, KEY(exporter->name_count));
    }
    return (uintptr_t)index_find(names, (uintptr_t)text);
}

static uint64_t track_id(const struct exporter *exporter, enum track_kind kind, uint64_t which) {
    return (exporter->process_number << 44) + (which << 3) % (UINT64_C(1) << 44) + kind;
}

static bool is_new_track(const struct exporter *exporter, enum track_kind kind, uint64_t which) {
    return !index_find(&exporter->tracks, track_id(exporter, kind, which));
}

static uint64_t track(struct exporter *exporter, enum track_kind kind, uint64_t which,
                      const char *name) {
    uint64_t id = track_id(exporter, kind, which);
    GString *out = exporter->aside;
    if (!is_new_track(exporter, kind, which))
        return id;
    if (kind != OF_SPAN)
        index_set(&exporter->tracks, id, exporter);
    size_t packet = begin_packet(out, STATE_IS_NEEDED);
    size_t described = pb_begin(out, PACKET_TRACK);
    pb_number(out, TRACK_UUID, id);
    if (kind == OF_PROCESS || kind == OF_THREAD) {
        size_t owner = pb_begin(out, kind == OF_PROCESS ? TRACK_PROCESS : TRACK_THREAD);
        pb_number(out, OWNER_PID, exporter->id_offset + (uint32_t)exporter->process->pid);
        if (kind == OF_PROCESS)
            pb_text(out, PROCESS_NAME, name);
        else
            pb_number(out, THREAD_TID, exporter->id_offset + which);
        pb_end(out, owner);
    } else {
        pb_text(out, TRACK_NAME, name ? name : "");
        pb_number(out, TRACK_PARENT,
                  kind == OF_RANGES ? track_id(exporter, OF_THREAD, which)
                                    : track_id(exporter, OF_PROCESS, 0));
    }
    if (kind == OF_MEMORY) {
        size_t counter = pb_begin(out, TRACK_COUNTER);
        pb_number(out, COUNTER_UNIT, UNIT_BYTES);
        pb_end(out, counter);
    }
    pb_end(out, described);
    pb_end(out, packet);
    return id;
}

static void begin_event(struct exporter *exporter, unsigned type, uint64_t on, int64_t time_ns) {
    exporter->packet = begin_packet(exporter->out, STATE_IS_NEEDED);
    pb_number(exporter->out, PACKET_TIME, (uint64_t)MAX(time_ns, 0));
    exporter->event = pb_begin(exporter->out, PACKET_EVENT);
    pb_number(exporter->out, EVENT_TYPE, type);
    pb_number(exporter->out, EVENT_TRACK, on);
}

static void flush(struct exporter *exporter) {
    fwrite(exporter->aside->str, 1, exporter->aside->len, exporter->file);
    fwrite(exporter->out->str, 1, exporter->out->len, exporter->file);
    g_string_truncate(exporter->aside, 0);
    g_string_truncate(exporter->out, 0);
}

static void end_event(struct exporter *exporter) {
    pb_end(exporter->out, exporter->event);
    pb_end(exporter->out, exporter->packet);
    if (exporter->out->len > FLUSH_BYTES)
        flush(exporter);
}

static void end_slice(struct exporter *exporter, uint64_t on, int64_t time_ns) {
    begin_event(exporter, SLICE_END, on, time_ns);
    end_event(exporter);
}

static size_t begin_detail(struct exporter *exporter, const char *name) {
    size_t detail = pb_begin(exporter->out, EVENT_DETAIL);
    pb_number(exporter->out, DETAIL_NAME_ID, interned(exporter, INTERNED_DETAIL_NAME, name));
    return detail;
}

static void add_text(struct exporter *exporter, const char *name, const char *text) {
    size_t detail = begin_detail(exporter, name);
    pb_text(exporter->out, DETAIL_TEXT, text);
    pb_end(exporter->out, detail);
}

static void add_arguments(struct exporter *exporter, const struct call *call) {
    const struct api *api = call_api(call);
    GString *out = exporter->out;
    for (unsigned i = 0; i < call->function->param_count; i++) {
        const struct api_param *param = api_param(api, call->function->first_param + i);
        uint32_t kind = api_type(api, param->type)->kind;
        size_t detail = begin_detail(exporter, api_string(api, param->name));
        if (kind == TYPE_SIGNED || kind == TYPE_UNSIGNED) {
            pb_number(out, kind == TYPE_SIGNED ? DETAIL_SIGNED : DETAIL_UNSIGNED,
                      (uint64_t)call_integer(call, i));
        } else {
            size_t text = pb_begin(out, DETAIL_TEXT);
            append_argument(out, call, i, (struct call_style){0});
            pb_end(out, text);
        }
        pb_end(out, detail);
    }
    size_t detail = begin_detail(exporter, "call id");
    size_t text = pb_begin(out, DETAIL_TEXT);
    append_unsigned(out, call->track->number);
    append_unsigned(append_char(out, '.'), call->number);
    pb_end(out, text);
    pb_end(out, detail);
    const char *kernel = kernel_of_call(call, false);
    if (kernel)
        add_text(exporter, "kernel", kernel);
    if (call->status || !call->result)
        add_text(exporter, "returned",
                 !call->result            ? "never"
                 : call_status_name(call) ? call_status_name(call)
                                          : "an unknown status");
}

static uint64_t flow_of(const struct exporter *exporter, const struct work *work) {
    return exporter->flows_before + (uint64_t)(work - (struct work *)exporter->work->data) + 1;
}

static void write_call(struct exporter *exporter, const struct state *state,
                       const struct call *call, bool is_still_open) {
    uint64_t on = track(exporter, OF_THREAD, call->tid, NULL);
    begin_event(exporter, SLICE_BEGIN, on, call->start_ns);
    pb_number(exporter->out, EVENT_NAME_ID,
              interned(exporter, INTERNED_EVENT_NAME, call_name(call)));
    pb_text(exporter->out, EVENT_CATEGORY, call_library(call)->name);
    objects_size_factors(state->objects, call);
    add_arguments(exporter, call);
    const struct work *work;
    for (uint64_t at = 0; (work = work_of_call(exporter->work, call, &at));)
        pb_fixed(exporter->out, EVENT_FLOW, flow_of(exporter, work));
    end_event(exporter);
    int64_t end_ns = call->end_ns;
    for (const struct call *inner = call + 1; inner < call + call->size; inner += inner->size)
        write_call(exporter, state, inner, is_still_open);
    FOR_EACH_CALL (inner, call)
        end_ns = MAX(end_ns, inner->end_ns);
    if (call->result || !is_still_open)
        end_slice(exporter, on, end_ns);
}

static void write_range(struct exporter *exporter, const struct call *call) {
    const char *name = call_name(call);
    bool is_span = strcmp(name, "nvtxRangeStartA") == 0 || strcmp(name, "nvtxRangeEnd") == 0;
    bool ends = strcmp(name, "nvtxRangePop") == 0 || strcmp(name, "nvtxRangeEnd") == 0;
    bool is_mark = strcmp(name, "nvtxMarkA") == 0;
    uintptr_t depth = (uintptr_t)g_hash_table_lookup(exporter->depths, KEY(call->tid));
    if (!call->result || (ends && !is_span && !depth) ||
        call->notes - call->result < (is_span && !ends ? 8 : 0) ||
        (is_span && ends && !call->function->param_count))
        return;
    if (!is_span && !is_mark)
        g_hash_table_insert(exporter->depths, KEY(call->tid), KEY(ends ? depth - 1 : depth + 1));
    track(exporter, OF_THREAD, call->tid, NULL);
    uint64_t on = !is_span ? track(exporter, OF_RANGES, call->tid, "NVTX")
                           : track(exporter, OF_SPAN,
                                   (uint64_t)(ends ? call_integer(call, 0)
                                                   : api_read_integer(call->result, 8, false)),
                                   "NVTX ranges");
    begin_event(exporter, ends ? SLICE_END : is_mark ? INSTANT : SLICE_BEGIN, on, call->start_ns);
    g_autofree char *message =
        ends ? NULL
             : g_utf8_make_valid(call_text(call, "message") ? call_text(call, "message") : "", -1);
    if (message)
        pb_text(exporter->out, EVENT_NAME, message);
    end_event(exporter);
}

struct counters {
    uint64_t all, by_device[MAX_DEVICES];
};

static void write_memory(struct exporter *exporter, const struct holders *holders,
                         enum peak_kind kind, struct counters *shown, int64_t time_ns) {
    const uint64_t *bytes = kind == PEAK_OF_BLOCKS ? holders->block_bytes : holders->device_bytes;
    for (int device = 0; shown->all != holders->peaks[kind].now && device < MAX_DEVICES; device++) {
        uint64_t id = (uint64_t)kind * MAX_DEVICES + (uint64_t)device;
        if (bytes[device] == shown->by_device[device])
            continue;
        const char *name =
            is_new_track(exporter, OF_MEMORY, id)
                ? text_format("%s on GPU %d", kind == PEAK_OF_BLOCKS ? "live tensors" : "memory",
                              device)
                : NULL;
        begin_event(exporter, COUNTER, track(exporter, OF_MEMORY, id, name), time_ns);
        pb_number(exporter->out, EVENT_VALUE, shown->by_device[device] = bytes[device]);
        end_event(exporter);
    }
    shown->all = holders->peaks[kind].now;
}

static void write_calls(struct exporter *exporter, const struct state *end) {
    struct state *state = state_new(end->process, HISTORY_NONE);
    struct cursor *cursor = cursor_new(end->process->call_tracks, ORDER_OF_EFFECT);
    struct counters shown[PEAK_COUNT] = {0};
    for (const struct call *call; !ferror(exporter->file) && (call = cursor_next(cursor));) {
        // The kept calls are here for the state. As a timeline they would mislead.
        bool is_kept = call->number <= call->track->cut;
        if (!is_kept && call->function->library == API_NVTX)
            write_range(exporter, call);
        else if (!is_kept && (call->status || !library_has(call->function->library, LIBRARY_POOLS)))
            write_call(exporter, state, call, !call->result && is_last_call(end, call));
        state_follow(state, call);
        for (enum peak_kind kind = 0; !is_kept && kind < PEAK_COUNT; kind++)
            write_memory(exporter, &state->memory.holders, kind, &shown[kind],
                         call_effect_ns(call));
    }
    cursor_free(cursor);
    state_free(state);
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE((*(struct work **)a)->start_ns, (*(struct work **)b)->start_ns);
}

// A track's slices must nest, and a graph's kernels overlap, so a stream may need several lanes.
static void write_work(struct exporter *exporter) {
    enum { MOST_LANES = 64 };
    g_autoptr(GPtrArray) by_start = g_ptr_array_new();
    g_autoptr(GHashTable) busy_until = g_hash_table_new(hash_number, NULL);
    g_autoptr(GHashTable) titles = g_hash_table_new(NULL, NULL);
    for (unsigned i = 0; i < exporter->work->len; i++)
        g_ptr_array_add(by_start, &g_array_index(exporter->work, struct work, i));
    g_ptr_array_sort(by_start, compare_starts);
    FOR_EACH (const struct work, work, by_start) {
        uint64_t lane =
            ((uint64_t)work->stream * MAX_DEVICES + work->device % MAX_DEVICES) * MOST_LANES;
        while ((intptr_t)g_hash_table_lookup(busy_until, KEY(lane)) > work->start_ns &&
               (lane + 1) % MOST_LANES)
            lane++;
        g_hash_table_insert(busy_until, KEY(lane), KEY(work->start_ns + work->duration_ns));
        const char *name = work_name(exporter->process, work);
        if (!g_hash_table_contains(titles, name))
            g_hash_table_insert(titles, (void *)name,
                                (void *)text_safe(text_demangled(name, true)));
        uint64_t on = track(exporter, OF_STREAM, lane,
                            is_new_track(exporter, OF_STREAM, lane)
                                ? text_format("GPU %u, stream %u", work->device, work->stream)
                                : NULL);
        begin_event(exporter, SLICE_BEGIN, on, work->start_ns);
        pb_number(exporter->out, EVENT_NAME_ID,
                  interned(exporter, INTERNED_EVENT_NAME, g_hash_table_lookup(titles, name)));
        pb_fixed(exporter->out, EVENT_FLOW_END, flow_of(exporter, work));
        if (work->kind != WORK_KERNEL) {
            size_t detail = begin_detail(exporter, "bytes");
            pb_number(exporter->out, DETAIL_UNSIGNED, work->detail);
            pb_end(exporter->out, detail);
        }
        end_event(exporter);
        end_slice(exporter, on, work->start_ns + work->duration_ns);
    }
}

static void write_finding(struct exporter *exporter, const struct finding *finding) {
    begin_event(exporter, INSTANT, track(exporter, OF_FINDINGS, 0, "findings"),
                finding_marked_ns(finding));
    pb_text(exporter->out, EVENT_NAME,
            text_format("%s[%s]", severity_name(finding->severity), rules[finding->rule].id));
    add_text(exporter, "summary", text_safe(finding->summary));
    GString *evidence = g_string_new(NULL);
    FOR_EACH (const char, line, finding->evidence)
        g_string_append_printf(evidence, "%s\n", text_safe(line));
    add_text(exporter, "evidence", text_take(g_string_free(evidence, FALSE)));
    add_text(exporter, "fix", text_safe(finding->fix));
    end_event(exporter);
}

// Perfetto knows one machine, so the pids and tids of others are moved out of its way.
static uint64_t id_offset(GPtrArray *machines, const struct process *process) {
    guint at = 0;
    while (at < machines->len && !processes_are_neighbours(machines->pdata[at], process))
        at++;
    if (at == machines->len)
        g_ptr_array_add(machines, (void *)process);
    return ((uint64_t)at << PID_BITS) % INT32_MAX;
}

void perfetto_write(FILE *file, const struct model *model, const GPtrArray *findings) {
    g_autofree struct exporter *exporter = g_new0(struct exporter, 1);
    g_autoptr(GString) out = exporter->out = g_string_new(NULL);
    g_autoptr(GString) aside = exporter->aside = g_string_new(NULL);
    g_autoptr(GPtrArray) machines = g_ptr_array_new();
    struct index *indexes[] = {&exporter->names[0], &exporter->names[1], &exporter->tracks};
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
        index_init(indexes[i], NULL);
    exporter->file = file;
    pb_end(aside, begin_packet(aside, STATE_IS_CLEARED));
    FOR_EACH (const struct process, process, model->trace->processes) {
        g_autoptr(GArray) work = exporter->work = work_read(process);
        g_autoptr(GHashTable) depths = exporter->depths = g_hash_table_new(NULL, NULL);
        exporter->process = process;
        exporter->process_number++;
        exporter->id_offset = id_offset(machines, process);
        track(
            exporter, OF_PROCESS, 0,
            text_format("%s (%s)", text_safe(base_name(process->program)), text_process(process)));
        write_calls(exporter, model_state(model, process));
        write_work(exporter);
        exporter->flows_before += work->len;
        FOR_EACH (const struct finding, finding, findings)
            if (finding->process == process)
                write_finding(exporter, finding);
    }
    flush(exporter);
    for (size_t i = 0; i < G_N_ELEMENTS(indexes); i++)
        g_hash_table_unref(indexes[i]->all);
}
