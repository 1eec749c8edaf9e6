#include "cli/common/cli.h"

#include "analyzers/output/timeline.h"
#include "analyzers/output/views.h"
#include "cli/common/terminal.h"

int command_memory(int argc, char **argv) {
    gboolean is_json = FALSE;
    g_autofree char *at = NULL;
    const GOptionEntry options[] = {
        JSON_OPTION(is_json),
        {"at", 0, 0, G_OPTION_ARG_STRING, &at, "Just after this call, and not at the peak", "ID"},
        {0},
    };
    parse_options(&argc, argv, "[TRACE]", options);
    unsigned track = 0;
    uint64_t number = 0;
    if (at)
        parse_id_or_exit(at, &track, &number);
    struct trace *trace = open_trace(argc, argv);
    g_autoptr(GHashTable) timelines = NULL;
    progress_begin(trace, NULL, at ? 2 : 1);
    struct model *model = model_with_timelines(trace, &timelines);
    json_auto_t *memory = at ? memory_at_call(model, track, number) : memory_at_peaks(model);
    progress_end();
    pager_begin();
    if (!memory)
        complain("there is no call %s in %s", at, trace->path);
    else if (is_json)
        json_print(memory);
    else
        memory_print(memory, model, timelines);
    model_free(model);
    return finish_command(trace, memory ? 0 : EXIT_USAGE);
}
