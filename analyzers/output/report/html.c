#include "analyzers/output/findings.h"
#include "analyzers/output/report/report.h"
#include "analyzers/output/setting.h"
#include "analyzers/output/verdict.h"
#include "analyzers/replay/source.h"
#include "analyzers/text/embedded.h"
#include "tracer/read/cursor.h"
#include "tracer/read/selection.h"

// Each part of the page has a budget, so that the whole stays under 5 MB.
enum {
    FINDINGS_BYTES = 700000,
    EVIDENCE_BYTES = 100000,
    CALLS_BYTES = 2500000,
    SETTING_BYTES = 300000,
    REPRODUCER_BYTES = 150000, // before it is escaped
    CALLS_BEFORE = 300,
    CALLS_AFTER = 40,
    MOST_INNER = 12,
    MOST_FRAMES = 24,
    MOST_PROBLEMS = 40,
    MOST_LETTERS = 1200,
    NAME_LETTERS = 200,
};

const char *html_text(const char *text, long most_letters) {
    return text_take(g_markup_escape_text(text_shortened(text_safe(text), most_letters), -1));
}

// The arguments are cut short, and never what was returned.
static const char *call_html(const struct call *call) {
    const char *text = text_call(call);
    const char *arguments = strchr(text, '(');
    const char *end = call->status ? g_strrstr(text, ") = ") : strrchr(text, ')');
    const char *kernel = kernel_of_call(call, true);
    return text_format(
        "<b>%s%s%s</b>%s)<span%s>%s</span>", call_name(call), kernel ? " " : "",
        kernel ? html_text(kernel, NAME_LETTERS) : "",
        html_text(text_format("%.*s", (int)(end - arguments), arguments), MOST_LETTERS),
        inner_failure_matters(call) ? " class=\"bad\"" : "", html_text(end + 1, NAME_LETTERS));
}

static void append_frames(GString *out, const struct process *process, uint64_t stack) {
    g_autoptr(GArray) frames = stack_frames(process, stack);
    for (unsigned i = 0; i < MIN(frames->len, MOST_FRAMES); i++)
        g_string_append_printf(
            out, "<div class=\"frame\">at %s</div>",
            html_text(frame_text(&g_array_index(frames, struct frame, i), true), NAME_LETTERS));
}

static void write_finding(FILE *out, const struct finding *finding) {
    const char *place = stack_place_in_context(finding->process, finding->stack, finding->kernel);
    fprintf(out,
            "<article class=\"%s\"><h3><span class=\"rule\">%s: %s</span> %s</h3>\n<p "
            "class=\"where\">%s%s%s%s</p>\n",
            severity_name(finding->severity), severity_name(finding->severity),
            rules[finding->rule].id, html_text(finding->summary, MOST_LETTERS),
            html_text(place ? place : "", MOST_LETTERS), place ? " · " : "",
            html_text(text_process(finding->process), NAME_LETTERS),
            finding->count > 1 ? text_format(" · %s", text_plural(finding->count, "time")) : "");
    if (finding->launch_text)
        fprintf(out, "<div class=\"code\"><div>%s</div></div>\n",
                html_text(finding->launch_text, MOST_LETTERS));
    if (finding_shows_call(finding)) {
        g_autoptr(GPtrArray) inner = inner_failures(finding->call);
        fprintf(out, "<div class=\"code\"><div>%s</div>", call_html(finding->call));
        FOR_EACH (const struct call, call, inner)
            fprintf(out, "<div class=\"inner\">%s</div>", call_html(call));
        fputs("</div>\n", out);
    }
    fputs("<ul>\n", out);
    long end = ftell(out) + EVIDENCE_BYTES;
    guint shown = 0;
    while (shown < finding->evidence->len && ftell(out) < end)
        fprintf(out, "<li>%s</li>\n", html_text(finding->evidence->pdata[shown++], MOST_LETTERS));
    if (shown < finding->evidence->len)
        fprintf(out, "<li>and %u more lines, which <code>cutrace diagnose</code> prints</li>\n",
                finding->evidence->len - shown);
    g_autoptr(GString) frames = g_string_new(NULL);
    append_frames(frames, finding->process, finding->stack);
    fprintf(out, "</ul>\n<p class=\"fix\"><b>Fix</b> %s</p>\n",
            html_text(finding->fix, MOST_LETTERS));
    if (frames->len)
        fprintf(out, "<details><summary>Stack</summary><div class=\"code\">%s</div></details>\n",
                frames->str);
    fputs("</article>\n", out);
}

static void write_findings(FILE *out, const struct model *model, const GPtrArray *findings) {
    long start = ftell(out);
    guint shown = 0;
    fputs("<section id=\"findings\"><h2>Findings</h2>\n", out);
    while (shown < findings->len && ftell(out) - start < FINDINGS_BYTES)
        write_finding(out, findings->pdata[shown++]);
    if (shown < findings->len)
        fprintf(out, "<p>And %u more, which <code>cutrace diagnose</code> lists.</p>\n",
                findings->len - shown);
    if (!findings->len)
        fprintf(out, "<p>%s</p>\n", verdict_sentence(model));
    g_autoptr(GPtrArray) notices = notices_of(model->trace);
    FOR_EACH (const char, notice, notices)
        fprintf(out, "<p class=\"bad\">Notice: %s</p>\n", html_text(notice, MOST_LETTERS));
    for (guint i = 0; i < MIN(model->trace->problems->len, MOST_PROBLEMS); i++)
        fprintf(out, "<p class=\"bad\">The trace is incomplete: %s</p>\n",
                html_text(model->trace->problems->pdata[i], MOST_LETTERS));
    fputs("</section>\n", out);
}

// That of the first finding, or else the one that held most.
static const struct state *state_to_show(const struct model *model, const struct finding *first) {
    const struct state *found = first ? model_state(model, first->process) : NULL;
    FOR_EACH (const struct process, process, model->trace->processes) {
        const struct state *state = model_state(model, process);
        if (!found || ((!first || !found->calls) &&
                       (memory_peak_bytes(&state->memory) > memory_peak_bytes(&found->memory) ||
                        !found->calls)))
            found = state;
    }
    return found;
}

static char *row_html(const struct call *root, bool is_blamed) {
    GString *out = g_string_new(NULL);
    g_string_append_printf(
        out,
        "<details%s><summary><span class=\"id\">%s</span>%s</summary><div class=\"frame\">thread "
        "%u, at %s%s</div>",
        is_blamed ? " id=\"blamed\" open" : "", text_call_id(root->track, root->number),
        call_html(root), root->tid, text_duration(root->start_ns),
        root->result ? text_format(", took %s", text_duration(root->end_ns - root->start_ns)) : "");
    unsigned shown = 0;
    for (const struct call *inner = root + 1; inner < root + root->size; inner++)
        if (shown < MOST_INNER || (shown < 2 * MOST_INNER && inner_failure_matters(inner))) {
            g_string_append_printf(out, "<div class=\"inner\">%s</div>", call_html(inner));
            shown++;
        }
    if (shown < root->size - 1)
        g_string_append_printf(out, "<div class=\"frame\">and %u more calls inside it</div>",
                               root->size - 1 - shown);
    append_frames(out, call_process(root), call_stack(root));
    return g_string_free(g_string_append(out, "</details>\n"), FALSE);
}

// The process's calls up to and a little past the blamed one, or up to its end.
static GPtrArray *rows_around(const struct process *process, const struct call *blamed,
                              unsigned *centre) {
    GPtrArray *rows = g_ptr_array_new_with_free_func((GDestroyNotify)call_release);
    struct objects *objects = objects_new();
    select_from_time(process, blamed ? blamed->start_ns : INT64_MAX);
    struct cursor *cursor = cursor_new(process->call_tracks, ORDER_OF_ENTRY);
    unsigned after = 0;
    for (const struct call *call; after <= CALLS_AFTER && (call = cursor_next(cursor));) {
        after +=
            after || (blamed && call->track == blamed->track && call->number == blamed->number);
        objects_follow_factors(objects, call);
        g_ptr_array_add(rows, call_keep(call));
        if (!after && rows->len == 2 * CALLS_BEFORE)
            g_ptr_array_remove_range(rows, 0, CALLS_BEFORE);
    }
    *centre = rows->len - MAX(after, 1);
    cursor_free(cursor);
    select_all(process);
    objects_free(objects);
    return rows;
}

static void write_calls(FILE *out, const struct process *process, const struct call *blamed) {
    unsigned centre = 0;
    g_autoptr(GPtrArray) rows = rows_around(process, blamed, &centre);
    char **texts = g_new0(char *, rows->len + 1);
    size_t bytes = 0;
    // From the centre outwards, so that what does not fit is the farthest.
    for (unsigned step = 0; rows->len && step < 2 * CALLS_BEFORE && bytes < CALLS_BYTES; step++) {
        unsigned at = step % 2 ? centre + (step + 1) / 2 : centre - step / 2;
        if (at < rows->len)
            bytes += strlen(texts[at] = row_html(rows->pdata[at], blamed && at == centre));
    }
    if (rows->len)
        fprintf(
            out,
            "<section id=\"calls\"><h2>%s <small>%s</small></h2>\n<input type=\"search\" "
            "placeholder=\"Search names, arguments and stacks\" aria-label=\"Search the calls\">"
            "<output></output>\n<div class=\"code\">\n",
            blamed ? "Calls around the failure" : "The last calls",
            html_text(text_process(process), NAME_LETTERS));
    for (unsigned i = 0; i < rows->len; i++) {
        fputs(texts[i] ? texts[i] : "", out);
        g_free(texts[i]);
    }
    g_free(texts);
    if (rows->len)
        fputs("</div></section>\n", out);
}

static void write_setting(FILE *out, json_t *setting) {
    static const char *const titles[][2] = {{"run", "The run"},
                                            {"gpus", "GPU and driver"},
                                            {"libraries", "Libraries"},
                                            {"environment", "Environment"}};
    long start = ftell(out);
    for (size_t i = 0; i < G_N_ELEMENTS(titles); i++) {
        json_t *facts = json_object_get(setting, titles[i][0]);
        const char *name;
        const json_t *value;
        if (!json_object_size(facts))
            continue;
        fprintf(out, "<section id=\"%s\"><h2>%s</h2>\n<table>\n", titles[i][0], titles[i][1]);
        json_object_foreach (facts, name, value) {
            if (ftell(out) - start < SETTING_BYTES)
                fprintf(out, "<tr><th>%s</th><td>%s</td></tr>\n", html_text(name, NAME_LETTERS),
                        html_text(json_string_value(value), MOST_LETTERS));
        }
        fputs("</table></section>\n", out);
    }
}

// Captured memory stays out of the page, so a program that needs it does too.
static void write_reproducer(FILE *out, const struct model *model, struct call_mark call) {
    const char *refusal =
        "it is too long for this page, or needs captured data; cutrace repro writes it";
    const char *why_not = NULL;
    struct plan *plan = plan_make(model->trace, call.track->number, call.number, &why_not);
    g_autoptr(GByteArray) data = g_byte_array_new();
    g_autofree char *source =
        plan && !plan->contents->len ? plan_source(plan, "bug.c", data) : NULL;
    fputs("<section id=\"reproducer\"><h2>Reproducer</h2>\n", out);
    if (source && !data->len && strlen(source) < REPRODUCER_BYTES)
        fprintf(out,
                "<p>The call alone, as <code>bug.c</code>. Its first line builds and runs it. "
                "<button hidden>Copy</button></p>\n<pre class=\"code\">%s</pre>\n",
                text_take(g_markup_escape_text(source, -1)));
    else
        fprintf(out, "<p>There is none: %s.</p>\n",
                html_text(plan ? refusal : why_not, MOST_LETTERS));
    fputs("</section>\n", out);
    g_clear_pointer(&plan, plan_free);
}

void report_html(FILE *out, const struct model *model, GHashTable *timelines,
                 const GPtrArray *findings) {
    const struct finding *failure = findings_have_alarms(findings) ? findings->pdata[0] : NULL;
    const struct state *state = state_to_show(model, failure);
    const char *script = embedded_text(embedded_report, "script");
    json_auto_t *setting = setting_of(model);
    const char *command =
        html_text(member_text(json_object_get(setting, "run"), "command"), NAME_LETTERS);
    // The policy lets the page run its own script and nothing else, and fetch nothing.
    guint8 digest[32];
    g_autoptr(GChecksum) checksum = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(checksum, (const guchar *)script, -1);
    g_checksum_get_digest(checksum, digest, &(gsize){sizeof digest});
    g_autoptr(GDateTime) started =
        g_date_time_new_from_unix_utc(model->trace->unix_ns / 1000000000);
    fprintf(out,
            "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
            "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
            "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
            "'unsafe-inline'; script-src 'sha256-%s'\">\n<title>cutrace: "
            "%s</title>\n<style>%s</style>\n"
            "<header><h1>cutrace report</h1><p><code>%s</code></p><p class=\"where\">%s · %s · "
            "%s</p></header>\n",
            text_take(g_base64_encode(digest, sizeof digest)),
            failure ? html_text(failure->summary, NAME_LETTERS) : command,
            embedded_text(embedded_report, "style"), command,
            html_text(member_text(json_object_get(setting, "run"), "end"), NAME_LETTERS),
            text_plural(model->calls, "GPU call"),
            text_take(g_date_time_format(started, "%F %R UTC")));
    write_findings(out, model, findings);
    if (state && memory_peak_bytes(&state->memory)) {
        fprintf(out, "<section id=\"memory\"><h2>Device memory <small>%s</small></h2>\n",
                html_text(text_process(state->process), NAME_LETTERS));
        plot_write(out, g_hash_table_lookup(timelines, state->process), failure);
        fputs("</section>\n", out);
        flames_write(out, state);
    }
    if (state)
        write_calls(out, state->process,
                    failure && failure->process == state->process ? failure->call : NULL);
    if (failure && finding_call_to_repeat(failure).track)
        write_reproducer(out, model, finding_call_to_repeat(failure));
    write_setting(out, setting);
    fprintf(out, "<script>%s</script>\n</html>\n", script);
}
