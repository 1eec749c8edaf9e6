#include "analyzers/output/views.h"
#include "cli/common/cli.h"
#include "cli/common/terminal.h"

int command_libs(int argc, char **argv) {
    gboolean is_json = FALSE;
    parse_options(&argc, argv, "[TRACE]", (const GOptionEntry[]){JSON_OPTION(is_json), {0}});
    struct trace *trace = open_trace(argc, argv);
    json_auto_t *libraries = libraries_gather(trace);
    pager_begin();
    (is_json ? json_print : libraries_print)(libraries);
    return finish_command(trace, 0);
}
