#include "analyzers/output/views.h"
#include "cli/common/cli.h"
#include "cli/common/terminal.h"

int command_summary(int argc, char **argv) {
    gboolean is_json = FALSE;
    parse_options(&argc, argv, "[TRACE]", (const GOptionEntry[]){JSON_OPTION(is_json), {0}});
    struct trace *trace = open_trace(argc, argv);
    progress_begin(trace, NULL, 1);
    json_auto_t *summary = summary_gather(trace);
    progress_end();
    pager_begin();
    (is_json ? json_print : summary_print)(summary);
    return finish_command(trace, 0);
}
