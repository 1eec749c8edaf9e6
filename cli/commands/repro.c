#include "cli/common/cli.h"
#include "cli/common/output.h"

#include "analyzers/replay/source.h"
#include "tracer/format/liveness.h"

#include <unistd.h>

// The user named the C file, and not this one.
static bool is_users(const char *data_path) {
    char start[sizeof SOURCE_DATA_MARK];
    read_small_file(data_path, start, sizeof start);
    return access(data_path, F_OK) == 0 && strcmp(start, SOURCE_DATA_MARK) != 0;
}

static bool has_too_much_data(const struct plan *plan) {
    uint64_t size = 0;
    for (unsigned i = 0; i < plan->contents->len; i++)
        size += g_bytes_get_size(g_array_index(plan->contents, struct content, i).bytes);
    FOR_EACH (GBytes, image, plan->launch.images)
        size += g_bytes_get_size(image);
    return size > INT32_MAX;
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
    if (has_too_much_data(plan)) {
        complain("the call's captured data is over 2 GiB, which is more than a reproducer takes");
        plan_free(plan);
        return finish_command(trace, EXIT_USAGE);
    }
    g_autoptr(GByteArray) data = g_byte_array_new();
    g_autofree char *data_path = g_strconcat(output, DATA_SUFFIX, NULL);
    g_autofree char *source = plan_source(plan, base_name(output), data);
    plan_free(plan);
    if (!source)
        complain("the trace has names that this cutrace does not know, and they will not be "
                 "written as code");
    if (source && data->len && is_users(data_path)) {
        complain("the program needs a file %s, and there is another of that name; move it, or "
                 "choose another -o",
                 data_path);
        return finish_command(trace, EXIT_USAGE);
    }
    bool is_written = source && output_write(output, source, strlen(source));
    if (is_written && data->len && (is_written = output_write(data_path, data->data, data->len)))
        complain("%s has the captured memory and device code that the program needs", data_path);
    return finish_command(trace, is_written ? 0 : EXIT_USAGE);
}
