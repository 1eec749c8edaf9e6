#include "analyzers/output/report/report.h"
#include "cli/common/cli.h"
#include "cli/common/output.h"

#include "analyzers/rules/rules.h"
#include "cli/common/terminal.h"

int command_report(int argc, char **argv) {
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "The page to write", "FILE.html"},
        {0},
    };
    parse_options(&argc, argv, "-o FILE.html [TRACE]", options);
    if (!output) {
        complain("report needs a file to write: -o report.html");
        return EXIT_USAGE;
    }
    struct trace *trace = open_trace(argc, argv);
    g_autoptr(GHashTable) timelines = NULL;
    progress_begin(trace, NULL, 2);
    struct model *model = model_with_timelines(trace, &timelines);
    g_autoptr(GPtrArray) findings = diagnose(model);
    // The page measures itself as it grows, which a pipe would not allow.
    char *page = NULL;
    size_t size = 0;
    FILE *memory = open_memstream(&page, &size);
    report_html(memory, model, timelines, findings);
    fclose(memory);
    progress_end();
    bool is_written = output_write(output, page, size);
    free(page);
    model_free(model);
    return finish_command(trace, is_written ? 0 : EXIT_USAGE);
}
