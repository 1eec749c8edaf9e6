#include "analyzers/cli/cli.h"
#include "analyzers/views/views.h"

int command_summary(int argc, char **argv) {
    gboolean is_json = FALSE;
    parse_options(&argc, argv, "[TRACE]", (const GOptionEntry[]){JSON_OPTION(is_json), {0}});
    struct trace *trace = open_trace(argc, argv);
    json_auto_t *summary = summary_gather(trace);
    (is_json ? json_print : summary_print)(summary);
    return finish_command(trace, 0);
}
