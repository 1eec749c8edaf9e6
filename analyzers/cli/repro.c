#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/replay/source.h"

int command_repro(int argc, char **argv) {
    g_autofree char *id = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        CALL_OPTION(id),
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The C file to write", "FILE"},
        {0},
    };
    parse_options(&argc, argv, "-o FILE [TRACE]", options);
    if (!output) {
        complain("repro needs a file to write: -o bug.c");
        return EXIT_USAGE;
    }
    struct trace *trace = open_trace(argc, argv);
    struct plan *plan = plan_or_exit(trace, id);
    g_autofree char *source = plan_source(plan, base_name(output));
    g_autoptr(GError) error = NULL;
    plan_free(plan);
    if (!source)
        complain("the trace has names that this cutrace does not know, and they will not be written as code");
    else if (!g_file_set_contents_full(output, source, -1, G_FILE_SET_CONTENTS_NONE, 0666, &error))
        complain("%s", error->message);
    return finish_command(trace, source && !error ? 0 : EXIT_USAGE);
}
