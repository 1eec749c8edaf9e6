#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/replay/source.h"

#include <errno.h>

static bool write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "w");
    bool is_written = file && fwrite(bytes, 1, size, file) == size;
    if (!file || fclose(file) != 0 || !is_written) {
        complain("cannot write %s: %s", path, strerror(errno));
        return false;
    }
    return true;
}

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
    plan_free(plan);
    if (!source)
        complain("the trace has names that this cutrace does not know, and they will not be "
                 "written as code");
    return finish_command(trace,
                          source && write_file(output, source, strlen(source)) ? 0 : EXIT_USAGE);
}
