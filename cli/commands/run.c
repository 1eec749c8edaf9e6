#include "analyzers/text/text.h"
#include "cli/common/cli.h"
#include "cli/launcher/program.h"
#include "tracer/format/settings.h"

static bool is_size(const char *option, const char *text) {
    if (!text || !*text || setting_size(text))
        return true;
    complain("%s takes a size such as 6G, not %s", option, text);
    return false;
}

#define DEFAULT_WATCH "60"

// "90", "90s", "5m", "1h" or "1m30s". Returns zero for anything else.
static int64_t duration_ns(const char *text) {
    double seconds = 0;
    for (char *unit; *text; text = unit + strspn(unit, " ")) {
        double number = g_ascii_strtod(text, &unit);
        if (unit == text)
            return 0;
        unit += strspn(unit, " ");
        char letter = g_ascii_tolower(*unit);
        if (letter && !strchr("hms", letter))
            return 0;
        seconds += number * (letter == 'h' ? 3600 : letter == 'm' ? 60 : 1);
        unit += !letter ? 0 : !strncasecmp(unit, "min", 3) || !strncasecmp(unit, "sec", 3) ? 3 : 1;
    }
    return seconds >= 1 && seconds < 1e9 ? (int64_t)(seconds * 1e9) : 0;
}

// GLib would take the program's name for the value that --watch may have.
static void spell_out_watch(int argc, char **argv, const GOptionEntry *options) {
    for (int i = 1; i < argc && *argv[i] == '-' && strcmp(argv[i], "--") != 0; i++) {
        if (strcmp(argv[i], "--watch") == 0) {
            if (i + 2 < argc && duration_ns(argv[i + 1]))
                i++;
            else
                argv[i] = (char *)"--watch=" DEFAULT_WATCH;
            continue;
        }
        bool takes_value = false;
        for (const GOptionEntry *option = options; option->long_name; option++)
            takes_value |=
                option->arg != G_OPTION_ARG_NONE &&
                (argv[i][1] == '-' ? strcmp(argv[i] + 2, option->long_name) == 0
                                   : option->short_name && strchr(argv[i], option->short_name));
        i += takes_value;
    }
}

int command_run(int argc, char **argv) {
    char *output = g_strdup(g_getenv("CUTRACE_OUTPUT"));
    gboolean is_quiet = setting_is_on(g_getenv("CUTRACE_QUIET"));
    gboolean records_all = FALSE;
    gboolean pinpoints = setting_is_on(g_getenv("CUTRACE_PINPOINT"));
    char *limit = g_strdup(g_getenv("CUTRACE_LIMIT_MEMORY"));
    char *inject = g_strdup(g_getenv("CUTRACE_INJECT"));
    char *capture = g_strdup(g_getenv("CUTRACE_CAPTURE"));
    char *budget = g_strdup(g_getenv("CUTRACE_CAPTURE_BUDGET"));
    char *max_size = g_strdup(g_getenv("CUTRACE_MAX_SIZE"));
    gboolean checks_numerics = FALSE;
    gboolean is_live = setting_is_on(g_getenv("CUTRACE_LIVE")) && !g_getenv("CUTRACE_RUN");
    char *watch = g_getenv("CUTRACE_RUN") ? NULL : g_strdup(g_getenv("CUTRACE_WATCH"));
    gboolean skips_progress = FALSE;
    gboolean times_kernels = FALSE;
    gboolean emits_lttng = FALSE;
    gboolean shows_version = FALSE;
    const GOptionEntry options[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &output,
         "Where the trace goes (./cutrace-PROGRAM-DATE-TIME)", "DIR"},
        {"quiet", 'q', 0, G_OPTION_ARG_NONE, &is_quiet,
         "Print no diagnosis at the end, only cutrace's own failures", NULL},
        {"live", 0, 0, G_OPTION_ARG_NONE, &is_live, "Print the calls on stderr as they happen",
         NULL},
        {"watch", 0, 0, G_OPTION_ARG_STRING, &watch,
         "Print errors and warnings as they arise, and what the GPU is stuck in once it has stood "
         "still this long. --watch alone means " DEFAULT_WATCH,
         "SECONDS"},
        {"all", 0, 0, G_OPTION_ARG_NONE, &records_all,
         "Also record the calls that are only counted", NULL},
        {"max-size", 0, 0, G_OPTION_ARG_STRING, &max_size,
         "For each process (1G). Past it the oldest calls go, and the state that they left stays",
         "SIZE"},
        {"pinpoint", 0, 0, G_OPTION_ARG_NONE, &pinpoints,
         "Name a faulting kernel's thread and line, from a GPU core dump. A fault then aborts the "
         "program, and some faults change or vanish",
         NULL},
        {"no-progress", 0, 0, G_OPTION_ARG_NONE, &skips_progress,
         "Do not follow the GPU's progress, which names the kernel that faults or hangs", NULL},
        {"kernels", 0, 0, G_OPTION_ARG_NONE, &times_kernels,
         "Also record the GPU's times of kernels and copies, from CUPTI. The program's own "
         "profiler then sees none",
         NULL},
        {"lttng", 0, 0, G_OPTION_ARG_NONE, &emits_lttng, "Also emit the calls as LTTng-UST events",
         NULL},
        {"capture", 0, 0, G_OPTION_ARG_STRING, &capture,
         "Also save device memory before and after the calls or kernels of this name", "GLOB"},
        {"capture-budget", 0, 0, G_OPTION_ARG_STRING, &budget,
         "How much each process may save (1G)", "SIZE"},
        {"check-numerics", 0, 0, G_OPTION_ARG_NONE, &checks_numerics,
         "Find the first library call that makes a NaN or Inf", NULL},
        {"limit-memory", 0, 0, G_OPTION_ARG_STRING, &limit,
         "Behave like a smaller card, by taking the rest of this one", "SIZE"},
        {"inject", 0, 0, G_OPTION_ARG_STRING, &inject,
         "Make a function fail: every call, or only the NTH", "FUNCTION:STATUS[:NTH]"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &shows_version, "Print the version", NULL},
        {0},
    };
    spell_out_watch(argc, argv, options);
    parse_options(&argc, argv, "[--] PROGRAM [ARGUMENT...]", options);
    if (shows_version) {
        puts("cutrace " CUTRACE_VERSION);
        return finish_command(NULL, 0);
    }
    if (argc < 2) {
        complain("no program to run; try: cutrace python train.py, or cutrace --help");
        return EXIT_USAGE;
    }
    const char *problem =
        inject && *inject ? setting_injection(inject, &(struct injection){0}) : NULL;
    if (problem) {
        complain("--inject %s: %s", inject, problem);
        return EXIT_USAGE;
    }
    if (!is_size("--limit-memory", limit) || !is_size("--capture-budget", budget))
        return EXIT_USAGE;
    if (limit && *limit && setting_size(limit) < 1024) {
        complain("--limit-memory %s is in bytes; add a unit, such as %" G_GUINT64_FORMAT "G", limit,
                 setting_size(limit));
        return EXIT_USAGE;
    }
    if (watch && *watch && strcmp(watch, "0") != 0 && !duration_ns(watch)) {
        complain("--watch takes a time of a second or more, such as 90 or 5m, not %s", watch);
        return EXIT_USAGE;
    }
    if (!setting_max_size(max_size)) {
        complain("--max-size takes a size of 16M or more, such as 4G, not %s", max_size);
        return EXIT_USAGE;
    }
    if (capture && (strlen(capture) >= MAX_GLOB_BYTES || strpbrk(capture, "[{,|"))) {
        complain("--capture takes one name of under %d letters, in which * and ? are wildcards",
                 MAX_GLOB_BYTES);
        return EXIT_USAGE;
    }
    // Under another cutrace the variable names that one's trace, which is not this run's to use.
    bool is_inherited =
        g_getenv("CUTRACE_RUN") && g_strcmp0(output, g_getenv("CUTRACE_OUTPUT")) == 0;
    struct program program = {.arguments = argv + 1,
                              .output = output && *output && !is_inherited ? output : NULL,
                              .records_all = records_all,
                              .pinpoints = pinpoints,
                              .skips_progress = skips_progress,
                              .is_live = is_live,
                              .watch_ns = watch ? duration_ns(watch) : 0,
                              .is_quiet = is_quiet,
                              .times_kernels = times_kernels,
                              .emits_lttng = emits_lttng,
                              .max_size = max_size,
                              .memory_limit = limit,
                              .injection = inject,
                              .capture = capture,
                              .capture_budget = budget,
                              .checks_numerics = checks_numerics};
    return program_run(&program);
}
