#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/machine/symbols.h"
#include "analyzers/rules/rules.h"
#include "analyzers/views/findings.h"
#include "tracer/format/settings.h"

static const char *shown_path(const struct program *program) {
    return text_safe(text_shell(program->output ? program->output : base_name(program->trace)));
}

static void report(const struct program *program, const struct model *model,
                   const GPtrArray *findings) {
    unsigned notes = findings_count(findings, SEVERITY_NOTE);
    const char *calls = text_plural(model->calls, "GPU call");
    // Notes may explain a run that failed, and would only clutter one that did not.
    if (findings->len > notes || (notes && program->status)) {
        g_autoptr(GPtrArray) shown = g_ptr_array_new();
        FOR_EACH (struct finding, finding, findings)
            if (finding->severity != SEVERITY_NOTE || findings->len == notes)
                g_ptr_array_add(shown, finding);
        fputc('\n', stderr);
        findings_print(stderr, shown, wants_colour(stderr));
        notes = findings->len - shown->len;
    }
    FOR_EACH (const char, problem, model->trace->problems)
        complain("the trace is incomplete: %s", problem);
    FOR_EACH (const struct process, process, model->trace->processes)
        FOR_EACH (const struct event, event, process->events)
            if (event->kind == EVENT_CAPTURE_FULL)
                complain("--capture stopped in process %d: --capture-budget was spent, or the disk "
                         "was full",
                         (int)process->pid);
    const char *verdict =
        findings_count(findings, SEVERITY_ERROR) + findings_count(findings, SEVERITY_WARNING) ? ""
        : program->status ? "no GPU call or library explains the failure; "
                          : "nothing wrong; ";
    fprintf(stderr, "cutrace: %s%s%s recorded in %s\n", verdict,
            notes ? text_format("%s (cutrace diagnose); ", text_plural(notes, "note")) : "", calls,
            shown_path(program));
}

// The diagnosis is made even when it is not printed, to store what it needs of this machine.
static void conclude(const struct program *program, bool is_quiet) {
    g_autofree char *error = NULL;
    prepare_for_reading();
    struct trace *trace = trace_open(program->trace, &error);
    if (!trace) {
        if (!program->trouble_was_said)
            complain("%s", error);
        return;
    }
    if (!program->was_traced && !program->trouble_was_said && !trace->problems->len)
        complain("%s was not traced: the loader takes no part in a static or setuid program",
                 program->arguments[0]);
    struct model *model = model_build(trace);
    g_autoptr(GPtrArray) findings = diagnose(model);
    if (!is_quiet && (program->was_traced || trace->processes->len))
        report(program, model, findings);
    symbols_resolve_all(trace);
    program_record_end(program, trace->facts);
}

static bool is_size(const char *option, const char *text) {
    if (!text || !*text || setting_size(text))
        return true;
    complain("%s takes a size such as 6G, not %s", option, text);
    return false;
}

int command_run(int argc, char **argv) {
    char *output = g_strdup(g_getenv("CUTRACE_OUTPUT"));
    gboolean is_quiet = setting_is_on(g_getenv("CUTRACE_QUIET"));
    gboolean records_all = FALSE;
    gboolean pinpoints = setting_is_on(g_getenv("CUTRACE_PINPOINT"));
    char *limit = g_strdup(g_getenv("CUTRACE_LIMIT_MEMORY"));
    char *inject = g_strdup(g_getenv("CUTRACE_INJECT"));
    char *capture = g_strdup(g_getenv("CUTRACE_CAPTURE"));
    char *budget = g_strdup(g_getenv("CUTRACE_CAPTURE_BUDGET"));
    char *max_size = g_strdup(g_getenv("CUTRACE_MAX_SIZE"));
    gboolean checks_numerics = FALSE;
    gboolean shows_version = FALSE;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Where the trace goes (./cutrace-PROGRAM-DATE-TIME)", "DIR"},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &is_quiet, "Print nothing but cutrace's own failures",
         NULL},
        {"all", 0, 0, G_OPTION_ARG_NONE, &records_all,
         "Also record the calls that are only counted", NULL},
        {"max-size", 0, 0, G_OPTION_ARG_STRING, &max_size,
         "For each process (1G). Past it the oldest calls go, and the state that they left stays",
         "SIZE"},
        {"pinpoint", 0, 0, G_OPTION_ARG_NONE, &pinpoints,
         "Name a faulting kernel, thread and line, from a GPU core dump. A fault then aborts the "
         "program, and some faults change or vanish",
         NULL},
        {"capture", 0, 0, G_OPTION_ARG_STRING, &capture,
         "Also save device memory before and after the calls or kernels of this name", "GLOB"},
        {"capture-budget", 0, 0, G_OPTION_ARG_STRING, &budget,
         "How much each process may save (1G)", "SIZE"},
        {"check-numerics", 0, 0, G_OPTION_ARG_NONE, &checks_numerics,
         "Find the first library call that makes a NaN or Inf", NULL},
        {"limit-memory", 0, 0, G_OPTION_ARG_STRING, &limit,
         "Behave like a smaller card, by taking the rest of this one", "SIZE"},
        {"inject", 0, 0, G_OPTION_ARG_STRING, &inject,
         "Make a function fail: every call, or only the NTH", "FUNCTION:STATUS[:NTH]"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &shows_version, "Print the version", NULL},
        {0},
    };
    parse_options(&argc, argv, "[--] PROGRAM [ARGUMENT...]", options);
    if (shows_version) {
        puts("cutrace " CUTRACE_VERSION);
        return finish_command(NULL, 0);
    }
    if (argc < 2) {
        complain("no program to run; try: cutrace python train.py, or cutrace --help");
        return EXIT_USAGE;
    }
    const char *problem =
        inject && *inject ? setting_injection(inject, &(struct injection){0}) : NULL;
    if (problem) {
        complain("--inject %s: %s", inject, problem);
        return EXIT_USAGE;
    }
    if (!is_size("--limit-memory", limit) || !is_size("--capture-budget", budget))
        return EXIT_USAGE;
    if (!setting_max_size(max_size)) {
        complain("--max-size takes a size of 16M or more, such as 4G, not %s", max_size);
        return EXIT_USAGE;
    }
    if (capture && (strlen(capture) >= MAX_GLOB_BYTES || strpbrk(capture, "[{,|"))) {
        complain("--capture takes one name of under %d letters, in which * and ? are wild",
                 MAX_GLOB_BYTES);
        return EXIT_USAGE;
    }
    // Under another cutrace the variable names that one's trace, which is not this run's to use.
    bool is_inherited =
        g_getenv("CUTRACE_RUN") && g_strcmp0(output, g_getenv("CUTRACE_OUTPUT")) == 0;
    struct program program = {.arguments = argv + 1,
                              .output = output && *output && !is_inherited ? output : NULL,
                              .records_all = records_all,
                              .pinpoints = pinpoints,
                              .max_size = max_size,
.memory_limit = limit,
                              .injection = inject,
                              .capture = capture,
                              .capture_budget = budget,
                              .checks_numerics = checks_numerics};
    int status = program_run(&program);
    if (status)
        return status;
    conclude(&program, is_quiet);
    program_imitate_end(&program);
}
