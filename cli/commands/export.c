#include "cli/common/cli.h"
#include "cli/common/output.h"

#include "analyzers/output/export/perfetto.h"
#include "analyzers/rules/rules.h"
#include "cli/common/terminal.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static int export_perfetto(struct trace *trace, const char *output) {
    progress_begin(trace, NULL, 2);
    struct model *model = model_build(trace);
    g_autoptr(GPtrArray) findings = diagnose(model);
    struct output written = output_open(output);
    perfetto_write(written.file, model, findings);
    progress_end();
    model_free(model);
    return finish_command(trace, output_close(&written) ? 0 : EXIT_USAGE);
}

static bool move_up(const char *inner, const char *outer) {
    g_autoptr(GPtrArray) names = directory_names(inner);
    FOR_EACH (const char, name, names) {
        if (*name != '.' &&
            rename(text_format("%s/%s", inner, name), text_format("%s/%s", outer, name)) != 0) {
            complain("cannot write to %s: %s", outer, strerror(errno));
            return false;
        }
    }
    rmdir(inner);
    return true;
}

static int export_ctf(struct trace *trace, const char *output) {
    const char *exporter = installed_path("lib/cutrace/export-ctf");
    g_autoptr(GDir) existing = g_dir_open(output, 0, NULL);
    int status = 0;
    if (existing ? g_dir_read_name(existing) != NULL : access(output, F_OK) == 0) {
        complain("%s is there already; a CTF trace needs a new or empty directory", output);
        return EXIT_USAGE;
    }
    if (access(exporter, X_OK) != 0) {
        complain(
            "this cutrace was built without CTF; install libbabeltrace2-dev and build it again");
        return EXIT_USAGE;
    }
    umask(S_IRWXG | S_IRWXO);
    // The exporter insists on making the directory, and the user's is not cutrace's to remove.
    const char *made = existing ? text_format("%s/.cutrace-ctf", output) : output;
    progress_begin(NULL, NULL, 0);
    const char *arguments[] = {exporter, trace->path, made, NULL};
    g_spawn_sync(NULL, (char **)arguments, NULL, G_SPAWN_DEFAULT, NULL, NULL, NULL, NULL, &status,
                 NULL);
    progress_end();
    trace_close(trace);
    if (existing && !move_up(made, output))
        return EXIT_USAGE;
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_NOT_FOUND)
        complain("CTF needs libbabeltrace2; install babeltrace2");
    else if (WIFSIGNALED(status))
        complain("the CTF exporter was killed by %s", text_signal(WTERMSIG(status)));
    return status ? EXIT_USAGE : 0;
}

int command_export(int argc, char **argv) {
    g_autofree char *format = NULL;
    g_autofree char *output = NULL;
    const GOptionEntry options[] = {
        {"format", 0, 0, G_OPTION_ARG_STRING, &format,
         "A file for Perfetto, or a directory for babeltrace2 and Trace Compass", "perfetto|ctf"},
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output, "What to write", "PATH"},
        {0},
    };
    parse_options(&argc, argv, "--format perfetto|ctf -o PATH [TRACE]", options);
    bool is_ctf = format && g_ascii_strcasecmp(format, "ctf") == 0;
    if (!output || (!is_ctf && (!format || g_ascii_strcasecmp(format, "perfetto") != 0))) {
        complain("export needs --format perfetto or --format ctf, and -o PATH");
        return EXIT_USAGE;
    }
    return (is_ctf ? export_ctf : export_perfetto)(open_trace(argc, argv), output);
}
