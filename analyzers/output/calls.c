#include "analyzers/output/calls.h"

#include "analyzers/model/objects.h"
#include "analyzers/output/findings.h"
#include "tracer/read/cursor.h"
#include "tracer/read/selection.h"
#include "tracer/read/work.h"

#include <fnmatch.h>
#include <inttypes.h>

enum { AROUND = 10, FLUSH_BYTES = 1 << 16 };

// What is remembered of a track, from one opening of the trace to the next.
struct position {
    uint64_t shown, next;    // the numbers of the last call printed, and of the one expected
    struct objects *objects; // they tell how wide alpha and beta are
    const GArray *work;      // its process's, in this opening
    bool skips;              // and so has objects of its own, not those of its process
};

struct printer {
    const struct call_filter *filter;
    FILE *file;
    GString *out;
    GHashTable *objects, *position; // by the name of the process or track
    GHashTable *matches;            // for each function: whether its name matches
    GHashTable *stacks;             // as text, since few are different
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
        append_char(out, '0');
    append_unsigned(out, number);
}

// "1.42 [4711] 0.008120   name(...) = STATUS <240 ns>"
static void append_line(GString *out, const struct call *call, struct call_style style,
                        bool has_colour) {
    uint64_t us = (uint64_t)MAX(call_time_ns(call), 0) / 1000;
    if (has_colour)
        append_text(out, "\033[2m");
    append_unsigned(out, call->track->number);
    append_unsigned(append_char(out, '.'), call->number);
    append_text(out, " [");
    if (call_process(call)->trace->has_ranks && call_process(call)->rank >= 0) {
        append_signed(append_text(out, "rank "), call_process(call)->rank);
        append_text(out, ", ");
    }
    append_unsigned(out, call->tid);
    append_unsigned(append_text(out, "] "), us / 1000000);
    append_padded(append_char(out, '.'), us % 1000000, 1000000);
    for (int i = 0; i <= 2 * call->depth; i++)
        append_char(out, ' ');
    if (has_colour)
        append_text(out, call_failed(call) || !call->result ? "\033[0;31m" : "\033[0m");
    append_call(out, call, style);
    if (has_colour)
        append_text(out, "\033[0m");
    if (call->result) {
        uint64_t ns = (uint64_t)MAX(call_end_ns(call) - call_time_ns(call), 0);
        append_unsigned(append_text(out, " <"), ns / 1000);
        append_padded(append_char(out, '.'), ns % 1000, 1000);
        append_text(out, " us>");
    }
    const char *kernel = kernel_of_call(call, true);
    if (kernel)
        append_char(append_text(append_text(out, " <kernel "), kernel), '>');
}

static void append_stack(struct printer *printer, const struct call *call) {
    uint64_t key = call_stack(call) + (uintptr_t)call_process(call);
    if (!g_hash_table_contains(printer->stacks, KEY(key))) {
        GString *text = g_string_new(printer->filter->is_json ? ", \"stack\": " : "");
        g_autoptr(GArray) frames = stack_frames(call_process(call), call_stack(call));
        if (printer->filter->is_json)
            append_stack_json(text, call_process(call), call_stack(call));
        for (unsigned i = 0; !printer->filter->is_json && i < frames->len; i++)
            g_string_append_printf(
                text, "\n        at %s",
                text_safe(frame_text(&g_array_index(frames, struct frame, i), true)));
        g_hash_table_insert(printer->stacks, KEY(key), g_string_free(text, FALSE));
    }
    append_text(printer->out, g_hash_table_lookup(printer->stacks, KEY(key)));
}

static void append_evidence(GString *out, const struct call *call, bool is_json) {
    struct event note;
    if (is_json && call_note(call, NOTE_LIBRARY_LOG, &note))
        append_json_text(append_text(out, ", \"library_log\": "),
                         read_note_library_log(&note).text);
    if (is_json && call_note(call, NOTE_DRIVER_LOG, &note))
        append_json_text(append_text(out, ", \"driver_log\": "), read_note_driver_log(&note).text);
    if (call_note(call, NOTE_INJECTED, &note))
        append_text(out, is_json ? ", \"injected\": true" : " (injected)");
    if (is_json && call_note(call, NOTE_MEMORY, &note))
        g_string_append_printf(out, ", \"free_bytes\": %" G_GUINT64_FORMAT,
                               read_note_memory(&note).free);
    if (!is_json && call_note(call, NOTE_LIBRARY_LOG, &note))
        g_string_append_printf(out, " # %s", text_safe(read_note_library_log(&note).text));
}

static void append_work(GString *out, const GArray *all, const struct call *call, bool is_json) {
    uint64_t count = 0;
    int64_t total_ns = 0;
    const struct work *work;
    for (uint64_t at = 0; (work = work_of_call(all, call, &at)); count++) {
        total_ns += work->duration_ns;
        if (!is_json)
            continue;
        append_json_text(append_text(out, count ? ", {\"name\": " : ", \"gpu\": [{\"name\": "),
                         work_name(call_process(call), work));
        g_string_append_printf(out,
                               ", \"time_ns\": %" PRId64 ", \"duration_ns\": %" PRId64
                               ", \"device\": %u, \"stream\": %u",
                               work->start_ns, work->duration_ns, work->device, work->stream);
        if (work->kind != WORK_KERNEL)
            append_unsigned(append_text(out, ", \"bytes\": "), work->detail);
        append_char(out, '}');
    }
    if (count && is_json)
        append_char(out, ']');
    else if (count)
        g_string_append_printf(out, " <GPU %.3f us%s>", (double)total_ns / 1000,
                               count > 1 ? text_format(" in %" PRIu64, count) : "");
}

static void append_tree(struct printer *printer, GString *out, const struct call *root,
                        const struct position *position) {
    const struct call_filter *filter = printer->filter;
    bool has_stack = filter->with_stacks && call_stack(root);
    FOR_EACH_CALL (call, root) {
        if (!is_wanted(printer, call))
            continue;
        struct call_style style = {.is_json = filter->is_json};
        if (filter->is_json)
            append_call(out, call, style);
        else
            append_line(out, call, style, filter->has_colour);
        if (position->work->len)
            append_work(out, position->work, call, filter->is_json);
        if (call->status)
            append_evidence(out, call, filter->is_json);
        if (has_stack)
            append_stack(printer, call);
        has_stack = has_stack && filter->is_json;
        if (filter->is_json)
            append_char(out, '}');
        append_char(out, '\n');
    }
}

struct printer *printer_new(const struct call_filter *filter, FILE *file) {
    struct printer printer = {
        filter,
        file,
        g_string_new(NULL),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)objects_free),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        g_hash_table_new(NULL, NULL),
        g_hash_table_new_full(hash_number, NULL, NULL, g_free),
    };
    return g_memdup2(&printer, sizeof printer);
}

void printer_free(struct printer *printer) {
    GHashTable *tables[] = {printer->objects, printer->position, printer->matches, printer->stacks};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    g_string_free(printer->out, TRUE);
    g_free(printer);
}

static bool has_skipped_chunks(const struct process *process) {
    FOR_EACH (const struct track, track, process->call_tracks)
        for (unsigned i = 0; i < track->chunks->len; i++)
            if (track_chunk(track, i)->is_skipped)
                return true;
    return false;
}

// Fills in the position of each of the process's tracks, by number.
static void find_position(struct printer *printer, const struct process *process,
                          const GArray *work, struct position **by_number) {
    bool skips = has_skipped_chunks(process);
    FOR_EACH (struct track, track, process->call_tracks) {
        char *name = g_strdup_printf("%s %u", process->stem, track_chunk(track, 0)->block.track);
        struct position *position = g_hash_table_lookup(printer->position, name);
        if (position) {
            select_after(track, position->shown);
        } else {
            const char *owner = skips ? name : process->stem;
            if (!g_hash_table_contains(printer->objects, owner))
                g_hash_table_insert(printer->objects, g_strdup(owner), objects_new());
            position = g_new(struct position, 1);
            *position =
                (struct position){0, 1, g_hash_table_lookup(printer->objects, owner), NULL, skips};
            g_hash_table_insert(printer->position, g_strdup(name), position);
        }
        position->work = work;
        by_number[track->number] = position;
        g_free(name);
    }
}

static void flush(struct printer *printer) {
    fwrite(printer->out->str, 1, printer->out->len, printer->file);
    g_string_truncate(printer->out, 0);
    text_release();
}

static void print_call(struct printer *printer, struct position *position, const struct call *call,
                       bool is_near) {
    // While a trace is followed, a call is printed once it has returned.
    if (call->number <= position->shown ||
        (printer->filter->follows && !call->result && call_process(call)->is_running))
        return;
    if (call->follows_gap || (position->skips && call->number != position->next))
        objects_forget_all(position->objects);
    position->shown = call->number;
    position->next = call->number + call->size;
    objects_follow_factors(position->objects, call);
    if (is_near)
        append_tree(printer, printer->out, call, position);
    if (printer->out->len > FLUSH_BYTES)
        flush(printer);
}

bool printer_print(struct printer *printer, struct trace *trace) {
    const struct call_filter *filter = printer->filter;
    if (filter->around_track)
        select_from_call(trace, filter->around_track, filter->around_number);
    else if (filter->only_errors && !filter->follows)
        select_failures(trace);
    g_autoptr(GPtrArray) position = g_ptr_array_new(); // by track
    g_ptr_array_set_size(position, (int)trace->tracks->len + 1);
    g_autoptr(GPtrArray) work = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref);
    FOR_EACH (const struct process, process, trace->processes) {
        // A call is followed long before its work is known, and a failure queues none.
        g_ptr_array_add(work, filter->follows || filter->only_errors ? g_array_new(FALSE, FALSE, 1)
                                                                     : work_read(process));
        find_position(printer, process, work->pdata[work->len - 1],
                      (struct position **)position->pdata);
    }
    struct cursor *cursor = cursor_new(trace->tracks, ORDER_OF_ENTRY);
    bool is_found = !filter->around_track;
    unsigned after = 0;
    for (const struct call *call;
         after <= AROUND && !ferror_unlocked(printer->file) && (call = cursor_next(cursor));) {
        bool is_near = !filter->around_track;
        if (call->track->number == filter->around_track) {
            is_found |= call_contains(call, filter->around_track, filter->around_number);
            if (!is_found && call->number > filter->around_number)
                break;
            is_near = is_found ||
                      call->number + call->size + (uint64_t)2 * AROUND > filter->around_number;
            after += is_found;
        }
        print_call(printer, position->pdata[call->track->number], call, is_near);
    }
    if (is_found)
        flush(printer);
    g_string_truncate(printer->out, 0);
    cursor_free(cursor);
    // Their keys point into this opening of the trace.
    g_hash_table_remove_all(printer->matches);
    g_hash_table_remove_all(printer->stacks);
    return is_found;
}
