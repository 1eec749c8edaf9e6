#include "analyzers/cli/cli.h"
#include "analyzers/cli/program.h"
#include "analyzers/views/views.h"

int command_memory(int argc, char **argv) {
    gboolean is_json = FALSE;
    g_autofree char *at = NULL;
    const GOptionEntry options[] = {
        JSON_OPTION(is_json),
        {"at", 0, 0, G_OPTION_ARG_STRING, &at, "Just after this call, and not at the peak", "ID"},
        {0},
    };
    parse_options(&argc, argv, "[TRACE]", options);
    unsigned stream = 0;
    uint64_t number = 0;
    if (at)
        parse_id_or_exit(at, &stream, &number);
    struct trace *trace = open_trace(argc, argv);
    struct model *model = model_build(trace);
    json_auto_t *memory = at ? memory_at_call(model, stream, number) : memory_at_peaks(model);
    model_free(model);
    if (memory)
        (is_json ? json_print : memory_print)(memory);
    else
        complain("there is no call %s in %s", at, trace->path);
    return finish_command(trace, memory ? 0 : EXIT_USAGE);
}
