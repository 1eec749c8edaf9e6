#include "cli/common/cli.h"

#include "analyzers/output/findings.h"
#include "analyzers/output/report/report.h"
#include "analyzers/output/verdict.h"
#include "analyzers/rules/rules.h"
#include "cli/common/terminal.h"

static void print_text(const struct model *model, const GPtrArray *findings) {
    findings_print(stdout, findings, wants_colour(stdout));
    if (!findings->len)
        puts(verdict_sentence(model));
    notices_print(stdout, model->trace);
}

int command_diagnose(int argc, char **argv) {
    gboolean is_json = FALSE;
    gboolean is_markdown = FALSE;
    const GOptionEntry options[] = {
        JSON_OPTION(is_json),
        {"markdown", 0, 0, G_OPTION_ARG_NONE, &is_markdown,
         "With the GPU, libraries and environment, to paste into a bug report", NULL},
        {0},
    };
    parse_options(&argc, argv, "[TRACE]", options);
    if (is_json && is_markdown) {
        complain("diagnose prints JSON or Markdown, not both");
        return EXIT_USAGE;
    }
    struct trace *trace = open_trace(argc, argv);
    progress_begin(trace, NULL, 1);
    struct model *model = model_build(trace);
    g_autoptr(GPtrArray) findings = diagnose(model);
    progress_end();
    pager_begin();
    if (is_markdown)
        report_markdown(stdout, model, findings);
    else if (is_json)
        findings_print_json(stdout, findings, trace);
    else
        print_text(model, findings);
    model_free(model);
    return finish_command(trace, findings_count(findings, SEVERITY_ERROR) > 0);
}
