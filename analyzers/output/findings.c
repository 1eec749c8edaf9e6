#include "analyzers/output/findings.h"

#include "analyzers/model/blocks.h"
#include "analyzers/output/verdict.h"
#include "analyzers/rules/suspect_text.h"

#include <inttypes.h>

enum { MOST_INNER_CALLS = 3, MOST_CALL_LETTERS = 400 };

const char *severity_name(enum severity severity) {
    return (const char *[]){"error", "warning", "note"}[severity];
}

unsigned findings_count(const GPtrArray *findings, enum severity severity) {
    unsigned count = 0;
    FOR_EACH (const struct finding, finding, findings)
        count += finding->severity == severity;
    return count;
}

// The runtime's call and the driver's inside it say the same thing.
GPtrArray *inner_failures(const struct call *call) {
    GPtrArray *inner = g_ptr_array_new();
    FOR_EACH_CALL (each, call)
        if (each != call && inner->len < MOST_INNER_CALLS && inner_failure_matters(each) &&
            !(call->function->library == API_RUNTIME && each->status == call->status))
            g_ptr_array_add(inner, (void *)each);
    return inner;
}

// A pool's refusal is recorded as a call, but the program made none by that name.
bool finding_shows_call(const struct finding *finding) {
    return finding->call && !finding->suspects && !pool_that_refused(finding->call);
}

static void print_place(FILE *out, const struct finding *finding, const char *margin) {
    const char *place = stack_place_in_context(finding->process, finding->stack, finding->kernel);
    struct call_mark call =
        finding->suspects || !finding->call ? finding->launch : call_mark(finding->call);
    if (!place && !call.track)
        return;
    fprintf(out, "  %s %s%s(%s%s%s)\n", margin, text_safe(place ? place : ""), place ? " " : "",
            text_process(finding->process),
            call.track ? text_format(", call %s", text_call_id(call.track, call.number)) : "",
            finding->count > 1 ? text_format(", %s", text_plural(finding->count, "time")) : "");
}

static const char *painted(bool has_colour, const char *colour, const char *text) {
    return has_colour ? text_format("\033[%sm%s\033[0m", colour, text) : text;
}

static void print_finding(FILE *out, const struct finding *finding, bool has_colour) {
    static const char *const colours[] = {"1;31", "1;33", "1;36"};
    const char *bar = painted(has_colour, "34", "|");
    fprintf(
        out, "%s: %s\n",
        painted(has_colour, colours[finding->severity],
                text_format("%s[%s]", severity_name(finding->severity), rules[finding->rule].id)),
        painted(has_colour, "1", text_safe(finding->summary)));
    print_place(out, finding, painted(has_colour, "34", "-->"));
    if (finding->launch_text)
        fprintf(out, "   %s %s\n", bar, text_safe(finding->launch_text));
    if (finding_shows_call(finding)) {
        g_autoptr(GPtrArray) calls = inner_failures(finding->call);
        g_ptr_array_insert(calls, 0, (void *)finding->call);
        FOR_EACH (const struct call, call, calls) {
            const char *text = text_call(call);
            const char *end = strrchr(text, ')');
            end = call->status ? g_strrstr(text, ") = ") : end;
            fprintf(out, "   %s %*s%s%s\n", bar, 2 * call->depth, "",
                    text_shortened(text_format("%.*s", (int)(end - text), text), MOST_CALL_LETTERS),
                    end);
        }
    }
    FOR_EACH (const char, line, finding->evidence)
        fprintf(out, "   %s %s\n", painted(has_colour, "34", "="), text_safe(line));
    fprintf(out, "  %s %s\n", painted(has_colour, "1;32", "fix:"), text_safe(finding->fix));
    // A failed call of a numeric library is what its maintainers ask for an example of.
    bool suggests_repro = finding->call && !finding->suspects && !call_is_core(finding->call) &&
                          call_library(finding->call)->traits & LIBRARY_REPEATABLE &&
                          !call_succeeded(finding->call);
    const char *id =
        suggests_repro ? text_call_id(finding->call->track, finding->call->number) : NULL;
    fprintf(out, "  more: cutrace explain %s", rules[finding->rule].id);
    if (id && call_was_rejected(finding->call))
        fprintf(out, " · cutrace replay --why --call %s", id);
    if (id)
        fprintf(out, " · cutrace repro --call %s -o bug.c", id);
    struct call_mark launch = finding->rule == RULE_DEVICE_FAULT ? finding_call_to_repeat(finding)
                                                                 : (struct call_mark){0};
    if (launch.track && finding->kernel && function_is_core(launch.function))
        fprintf(out, " · for the kernel alone: %scutrace repro -o bug.c",
                process_has_event(finding->process, EVENT_FAULT_CAPTURED)
                    ? ""
                    : text_format("%s, then ", text_safe(capture_command(finding->kernel))));
    fputc('\n', out);
}

void findings_print(FILE *out, const GPtrArray *findings, bool has_colour) {
    FOR_EACH (const struct finding, finding, findings) {
        if (finding != findings->pdata[0])
            fputc('\n', out);
        print_finding(out, finding, has_colour);
    }
}

static void append_member(GString *out, const char *key, const char *text) {
    g_string_append_printf(out, "%s\"%s\": ", out->str[out->len - 1] == '{' ? "" : ", ", key);
    append_json_text(out, text);
}

static void append_list(GString *out, const char *key, const GPtrArray *texts) {
    g_string_append_printf(out, ", \"%s\": [", key);
    for (unsigned i = 0; i < texts->len; i++)
        append_json_text(g_string_append(out, i ? ", " : ""), texts->pdata[i]);
    g_string_append_c(out, ']');
}

void append_stack_json(GString *out, const struct process *process, uint64_t stack) {
    g_autoptr(GArray) frames = stack_frames(process, stack);
    g_string_append_c(out, '[');
    for (unsigned i = 0; i < frames->len; i++) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        g_string_append(out, i ? ", {" : "{");
        append_member(out, "language", frame->address ? "native" : "python");
        if (*frame->function)
            append_member(out, "function", text_demangled(frame->function, true));
        if (*frame->file) {
            append_member(out, "file", frame->file);
            g_string_append_printf(out, ", \"line\": %d", frame->line);
        }
        if (frame->library)
            append_member(out, "library", frame->library->path);
        if (frame->address)
            append_member(
                out, "address",
                text_format("0x%" PRIx64,
                            frame->address - (frame->library ? frame->library->bias : 0)));
        g_string_append_c(out, '}');
    }
    g_string_append_c(out, ']');
}

static void append_optional(GString *out, const char *key, const char *text) {
    if (text)
        append_member(out, key, text);
}

static void append_suspect(GString *out, const struct process *process,
                           const struct suspect *suspect) {
    const struct launch *launch = &suspect->launch;
    const uint64_t *shape = launch->shape;
    g_string_append_c(out, '{');
    if (suspect->name)
        append_member(out, "kernel", text_demangled(suspect->name, false));
    if (suspect->stream)
        append_member(out, "stream", stream_text(suspect->stream));
    if (*shape)
        g_string_append_printf(
            out,
            ", \"grid\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 "], \"block\": [%" PRIu64 ", %" PRIu64
            ", %" PRIu64 "], \"shared_bytes\": %" PRIu64,
            shape[0], shape[1], shape[2], shape[3], shape[4], shape[5], shape[6]);
    if (launch->call.track)
        append_member(out, "call", text_call_id(launch->call.track, launch->call.number));
    if (suspect->graph.track)
        append_member(out, "graph_call", text_call_id(suspect->graph.track, suspect->graph.number));
    append_optional(out, "place",
                    stack_place(process, suspect_call(suspect)->stack, suspect->name));
    g_string_append_c(out, '}');
}

static void append_finding(GString *out, const struct finding *finding) {
    struct call_style style = {.is_json = true};
    struct place place = place_of(finding->process, finding->stack, finding->kernel);
    g_string_append_c(out, '{');
    append_member(out, "rule", rules[finding->rule].id);
    append_member(out, "severity", severity_name(finding->severity));
    append_member(out, "summary", finding->summary);
    append_list(out, "evidence", finding->evidence);
    append_member(out, "fix", finding->fix);
    g_string_append_printf(out, ", \"count\": %" PRIu64 ", \"pid\": %d", finding->count,
                           finding->process->pid);
    append_member(out, "host", finding->process->host);
    if (finding->process->rank >= 0)
        g_string_append_printf(out, ", \"rank\": %d", finding->process->rank);
    if (finding->call) {
        g_autoptr(GPtrArray) inner = inner_failures(finding->call);
        append_call(g_string_append(out, ", \"call\": "), finding->call, style);
        g_string_append(out, "}, \"inner_calls\": [");
        for (unsigned i = 0; i < inner->len; i++) {
            append_call(g_string_append(out, i ? ", " : ""), inner->pdata[i], style);
            g_string_append_c(out, '}');
        }
        g_string_append_c(out, ']');
    }
    if (finding->suspects) {
        g_string_append(out, ", \"launches\": [");
        for (unsigned i = 0; i < finding->suspects->len; i++)
            append_suspect(g_string_append(out, i ? ", " : ""), finding->process,
                           finding->suspects->pdata[i]);
        g_string_append_c(out, ']');
    }
    if (place.line) {
        append_member(out, "place", place.line);
        append_optional(out, "inside", place.inside);
        append_optional(out, "backward_node", place.backward_node);
        append_optional(out, "test", place.test);
        append_stack_json(g_string_append(out, ", \"stack\": "), finding->process, finding->stack);
    }
    g_string_append_c(out, '}');
}

void findings_print_json(FILE *out, const GPtrArray *findings, const struct trace *trace) {
    g_autoptr(GString) text = g_string_new("{\"findings\": [");
    for (unsigned i = 0; i < findings->len; i++)
        append_finding(g_string_append(text, i ? ",\n" : "\n"), findings->pdata[i]);
    g_string_append_c(text, ']');
    if (trace) {
        g_autoptr(GPtrArray) notices = notices_of(trace);
        append_list(text, "notices", notices);
        append_list(text, "lost", trace->problems);
    }
    fprintf(out, "%s}\n", text->str);
}
