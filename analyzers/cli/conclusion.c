#include "analyzers/cli/conclusion.h"

#include "analyzers/cli/cli.h"
#include "analyzers/cli/terminal.h"
#include "analyzers/machine/symbols.h"
#include "analyzers/rules/rules.h"
#include "analyzers/views/findings.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SPEAKER_FILE "diagnosed"

static const char *shown_path(const struct program *program) {
    return text_safe(text_shell(program->output ? program->output : base_name(program->trace)));
}

static void say_losses(const struct trace *trace) {
    FOR_EACH (const char, problem, trace->problems)
        complain("the trace is incomplete: %s", problem);
    FOR_EACH (const struct process, process, trace->processes)
        FOR_EACH (const struct event, event, process->events)
            if (event->kind == EVENT_CAPTURE_FULL)
                complain("--capture stopped in process %d: --capture-budget was spent, or the disk "
                         "was full",
                         (int)process->pid);
}

static void report(const struct program *program, const struct model *model,
                   const GPtrArray *findings) {
    unsigned notes = findings_count(findings, SEVERITY_NOTE);
    bool has_alarms = findings_have_alarms(findings);
    // Notes may explain a run that failed, and would only clutter one that did not.
    if (has_alarms || (notes && program->status)) {
        g_autoptr(GPtrArray) shown = g_ptr_array_new();
        FOR_EACH (struct finding, finding, findings)
            if (finding->severity != SEVERITY_NOTE || !has_alarms)
                g_ptr_array_add(shown, finding);
        fputc('\n', stderr);
        findings_print(stderr, shown, wants_colour(stderr));
        notes = findings->len - shown->len;
    }
    say_losses(model->trace);
    const char *verdict = has_alarms         ? ""
                          : !program->status ? "nothing wrong; "
                          : findings->len
                              ? "no error found, but a note above may explain the failure; "
                              : "no GPU call or library explains the failure; ";
    fprintf(stderr, "cutrace: %s%s%s recorded in %s\n", verdict,
            notes ? text_format("%s (cutrace diagnose); ", text_plural(notes, "note")) : "",
            text_plural(model->calls, "GPU call"), shown_path(program));
}

static bool is_first_to_speak(const struct program *program) {
    int file =
        open(text_format("%s/" SPEAKER_FILE, program->trace), O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 ? close(file) == 0 : errno != EEXIST;
}

// Of a job's launchers, only the first whose rank went wrong reads the whole trace.
static void report_job(const struct program *program, const struct trace *own,
                       const GPtrArray *findings) {
    int rank = own->processes->len ? ((const struct process *)own->processes->pdata[0])->rank : -1;
    bool went_wrong = program->status || findings_have_alarms(findings);
    g_autofree char *error = NULL;
    struct trace *whole =
        went_wrong && is_first_to_speak(program) ? trace_open(program->trace, &error) : NULL;
    if (whole) {
        struct model *model = model_build(whole);
        g_autoptr(GPtrArray) all = diagnose(model);
        report(program, model, all);
        return;
    }
    say_losses(own);
    if (rank <= 0)
        fprintf(stderr, "cutrace: for all ranks of this job, run: cutrace diagnose %s\n",
                shown_path(program));
}

void conclude(const struct program *program, bool is_quiet) {
    g_autofree char *error = NULL;
    struct trace *trace =
        trace_open_part(program->trace, program->shares_trace ? program->stems : NULL, &error);
    if (!trace) {
        if (!program->trouble_was_said)
            complain("%s", error);
        return;
    }
    if (!program->was_traced && !program->trouble_was_said && !trace->problems->len)
        complain("%s was not traced: the loader takes no part in a static or setuid program",
                 program->arguments[0]);
    if (!is_quiet)
        progress_begin(trace, NULL, 1);
    struct model *model = model_build(trace);
    g_autoptr(GPtrArray) findings = diagnose(model);
    progress_end();
    if (!is_quiet && program->shares_trace)
        report_job(program, trace, findings);
    else if (!is_quiet && (program->was_traced || trace->processes->len))
        report(program, model, findings);
    symbols_resolve_all(trace);
    program_record_end(program, trace->facts);
}
