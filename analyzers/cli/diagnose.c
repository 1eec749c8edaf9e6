#include "analyzers/cli/cli.h"
#include "analyzers/rules/rules.h"
#include "analyzers/views/findings.h"

int command_diagnose(int argc, char **argv) {
    gboolean is_json = FALSE;
    parse_options(&argc, argv, "[TRACE]", (const GOptionEntry[]){JSON_OPTION(is_json), {0}});
    struct trace *trace = open_trace(argc, argv);
    struct model *model = model_build(trace);
    g_autoptr(GPtrArray) findings = diagnose(model);
    if (is_json)
        findings_print_json(stdout, findings);
    else if (findings->len)
        findings_print(stdout, findings, wants_colour(stdout));
    else
        printf("Nothing wrong in %s.\n", text_plural(model->calls, "GPU call"));
    model_free(model);
    return finish_command(trace, findings_count(findings, SEVERITY_ERROR) > 0);
}
