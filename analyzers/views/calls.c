#include "analyzers/views/calls.h"

#include "analyzers/model/objects.h"
#include "analyzers/views/findings.h"
#include "tracer/read/cursor.h"

#include <fnmatch.h>

enum { AROUND = 10, FLUSH_BYTES = 1 << 16 };

struct printer {
    const struct call_filter *filter;
    GString *out;
    GHashTable *objects; // by process; they tell how wide alpha and beta are
    GHashTable *matches; // for each function: whether its name matches
};

static bool is_wanted(struct printer *printer, const struct call *call) {
    const struct call_filter *filter = printer->filter;
    if (filter->only_errors && !call_failed(call) && call->result)
        return false;
    if (!filter->glob)
        return true;
    void *matches;
    if (!g_hash_table_lookup_extended(printer->matches, call->function, NULL, &matches)) {
        matches = KEY(fnmatch(filter->glob, call_name(call), FNM_CASEFOLD) == 0 ||
                      fnmatch(filter->glob, api_string(call_api(call), call->function->symbol),
                              FNM_CASEFOLD) == 0);
        g_hash_table_insert(printer->matches, (void *)call->function, matches);
    }
    return matches;
}

static void append_padded(GString *out, uint64_t number, uint64_t unit) {
    for (unit /= 10; unit > MAX(number, 1); unit /= 10)
        g_string_append_c(out, '0');
    append_unsigned(out, number);
}

// "1.42 [4711] 0.008120   name(...) = STATUS <240 ns>"
static void append_line(GString *out, const struct call *call, struct call_style style) {
    uint64_t us = (uint64_t)MAX(call_time_ns(call), 0) / 1000;
    append_unsigned(out, call->stream->number);
    append_unsigned(g_string_append_c(out, '.'), call->number);
    append_unsigned(g_string_append(out, " ["), call->tid);
    append_unsigned(g_string_append(out, "] "), us / 1000000);
    append_padded(g_string_append_c(out, '.'), us % 1000000, 1000000);
    for (int i = 0; i <= 2 * call->depth; i++)
        g_string_append_c(out, ' ');
    append_call(out, call, style);
    if (call->result) {
        uint64_t ns = (uint64_t)MAX(call_end_ns(call) - call_time_ns(call), 0);
        append_unsigned(g_string_append(out, " <"), ns / 1000);
        append_padded(g_string_append_c(out, '.'), ns % 1000, 1000);
        g_string_append(out, " us>");
    }
}

static void append_stack(GString *out, const struct call *call, bool is_json) {
    if (is_json) {
        append_stack_json(g_string_append(out, ", \"stack\": "), call_process(call),
                          call_stack(call));
        return;
    }
    g_autoptr(GArray) frames = stack_frames(call_process(call), call_stack(call));
    for (unsigned i = 0; i < frames->len; i++)
        g_string_append_printf(
            out, "\n        at %s",
            text_safe(frame_text(&g_array_index(frames, struct frame, i), true)));
}

static void append_evidence(GString *out, const struct call *call, bool is_json) {
    static const struct {
        enum event_kind kind;
        const char *key;
    } texts[] = {{NOTE_LIBRARY_LOG, "library_log"}, {NOTE_DRIVER_LOG, "driver_log"}};
    struct event note;
    for (size_t i = 0; is_json && i < G_N_ELEMENTS(texts); i++) {
        if (call_note(call, texts[i].kind, &note)) {
            g_string_append_printf(out, ", \"%s\": ", texts[i].key);
            append_json_text(out, event_text(&note, 0));
        }
    }
    if (call_note(call, NOTE_INJECTED, &note))
        g_string_append(out, is_json ? ", \"injected\": true" : " (injected)");
    if (is_json && call_note(call, NOTE_MEMORY, &note))
        g_string_append_printf(out, ", \"free_bytes\": %" G_GUINT64_FORMAT, event_number(&note, 1));
    if (!is_json && call_note(call, NOTE_LIBRARY_LOG, &note))
        g_string_append_printf(out, " # %s", text_safe(event_text(&note, 0)));
}

static void append_tree(struct printer *printer, GString *out, const struct call *root,
                        const struct objects *objects) {
    const struct call_filter *filter = printer->filter;
    bool has_stack = filter->with_stacks && call_stack(root);
    FOR_EACH_CALL (call, root) {
        if (!is_wanted(printer, call))
            continue;
        struct call_style style = {filter->is_json, call->function->capture_count
                                                        ? objects_factor_bytes(objects, call)
                                                        : 0};
        if (filter->is_json)
            append_call(out, call, style);
        else
            append_line(out, call, style);
        if (call->status)
            append_evidence(out, call, filter->is_json);
        if (has_stack)
            append_stack(out, call, filter->is_json);
        has_stack = has_stack && filter->is_json;
        g_string_append(out, filter->is_json ? "}\n" : "\n");
    }
}

static struct objects *objects_of(struct printer *printer, const struct process *process) {
    if (!g_hash_table_contains(printer->objects, process))
        g_hash_table_insert(printer->objects, (void *)process, objects_new());
    return g_hash_table_lookup(printer->objects, process);
}

// A call that has not returned yet is printed once it has.
static bool is_new(GHashTable *shown, const struct call *call) {
    void *key = KEY(call->stream->number);
    if (!shown)
        return true;
    if (call->number <= (uintptr_t)g_hash_table_lookup(shown, key) ||
        (!call->result && call_process(call)->is_running))
        return false;
    g_hash_table_insert(shown, key, KEY(call->number));
    return true;
}

static void flush(GString *out) {
    fwrite(out->str, 1, out->len, stdout);
    g_string_truncate(out, 0);
    text_release();
}

bool calls_print(struct trace *trace, const struct call_filter *filter, GHashTable *shown) {
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(GHashTable) objects =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)objects_free);
    g_autoptr(GHashTable) matches = g_hash_table_new(NULL, NULL);
    struct printer printer = {filter, out, objects, matches};
    struct cursor *cursor = cursor_new(trace, ORDER_OF_ENTRY);
    bool is_found = !filter->around_stream;
    unsigned after = 0;
    for (const struct call *call;
         after <= AROUND && !ferror(stdout) && (call = cursor_next(cursor));) {
        struct objects *known = objects_of(&printer, call_process(call));
        bool is_near = !filter->around_stream;
        if (call->stream->number == filter->around_stream) {
            is_found |= call_contains(call, filter->around_stream, filter->around_number);
            is_near = is_found ||
                      call->number + call->size + (uint64_t)2 * AROUND > filter->around_number;
            after += is_found;
        }
        if (is_near && is_new(shown, call))
            append_tree(&printer, out, call, known);
        objects_apply_factors(known, call);
        if (out->len > FLUSH_BYTES)
            flush(out);
    }
    if (is_found)
        flush(out);
    cursor_free(cursor);
    return is_found;
}
