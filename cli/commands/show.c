#include "cli/common/cli.h"

#include "analyzers/output/calls.h"
#include "cli/common/terminal.h"

#include <unistd.h>

enum { FOLLOW_INTERVAL_US = 200 * 1000 };

static bool is_running(const struct trace *trace) {
    FOR_EACH (const struct process, process, trace->processes)
        if (process->is_running)
            return true;
    return false;
}

int command_show(int argc, char **argv) {
    gboolean is_json = FALSE;
    gboolean only_errors = FALSE;
    gboolean with_stacks = FALSE;
    gboolean follows = FALSE;
    g_autofree char *glob = NULL;
    g_autofree char *around = NULL;
    const GOptionEntry options[] = {
        JSON_OPTION(is_json),
        {"errors", 0, 0, G_OPTION_ARG_NONE, &only_errors,
         "Only calls that failed or never returned", NULL},
        {"api", 0, 0, G_OPTION_ARG_STRING, &glob,
         "Only functions whose name matches, such as 'cudnn*'", "GLOB"},
        {"around", 0, 0, G_OPTION_ARG_STRING, &around,
         "Only this call and its thread's calls near it", "ID"},
        {"stacks", 0, 0, G_OPTION_ARG_NONE, &with_stacks, "With the stacks that were recorded",
         NULL},
        {"follow", 0, 0, G_OPTION_ARG_NONE, &follows, "Go on until the program ends", NULL},
        {0},
    };
    parse_options(&argc, argv, "[TRACE]", options);
    struct call_filter filter = {is_json, only_errors, with_stacks, follows, .glob = glob};
    if (around)
        parse_id_or_exit(around, &filter.around_track, &filter.around_number);
    struct trace *trace = open_trace(argc, argv);
    if (!follows)
        pager_begin();
    filter.has_colour = !is_json && wants_colour(stdout);
    struct printer *printer = printer_new(&filter, stdout);
    g_autofree char *path = g_strdup(trace->path);
    bool is_found = printer_print(printer, trace);
    while (follows && is_running(trace) && fflush(stdout) == 0 && !output_is_unread()) {
        trace_close(trace);
        g_usleep(FOLLOW_INTERVAL_US);
        trace = open_trace(2, (char *[]){argv[0], path});
        is_found = printer_print(printer, trace);
    }
    printer_free(printer);
    if (!is_found)
        complain("there is no call %s in %s", around, path);
    return finish_command(trace, is_found ? 0 : EXIT_USAGE);
}
