#include "cli/common/cli.h"
#include "cli/common/terminal.h"

#include "analyzers/replay/plan.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "cutrace: %s\n", text_safe(message));
}

void parse_options(int *argc, char **argv, const char *operands, const GOptionEntry *options) {
    g_autoptr(GOptionContext) context = g_option_context_new(operands);
    g_autoptr(GError) error = NULL;
    bool is_run = strcmp(argv[0], "run") == 0;
    g_set_prgname(is_run ? "cutrace" : text_format("cutrace %s", argv[0]));
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_summary(context, command_purpose(argv[0]));
    if (is_run) {
        // What follows the program's name is the program's.
        g_option_context_set_strict_posix(context, TRUE);
        g_option_context_set_description(context, command_list());
    }
    if (!g_option_context_parse(context, argc, &argv, &error)) {
        complain("%s; see %s --help", error->message, g_get_prgname());
        exit(EXIT_USAGE);
    }
    if (*argc > 1 && strcmp(argv[1], "--") == 0) {
        memmove(argv + 1, argv + 2, (size_t)(*argc - 2) * sizeof *argv);
        --*argc;
    }
    argv[*argc] = NULL;
}

void prepare_for_reading(void) {
    signal(SIGPIPE, SIG_IGN);
    resources_prepare();
}

struct trace *open_trace(int argc, char **argv) {
    if (argc > 2) {
        complain("%s takes one trace, and was also given %s", argv[0], argv[2]);
        exit(EXIT_USAGE);
    }
    prepare_for_reading();
    g_autofree char *path = argc > 1 ? g_strdup(argv[1]) : trace_find_newest(".");
    g_autofree char *error = NULL;
    struct trace *trace = path ? trace_open(path, &error) : NULL;
    if (trace && !trace->processes->len && trace->problems->len)
        error = g_strdup_printf("nothing in %s can be read: %s", path,
                                (const char *)trace->problems->pdata[0]);
    if (!trace || error) {
        complain("%s",
                 error ? error : "no trace in this directory; record one with: cutrace PROGRAM");
        exit(EXIT_USAGE);
    }
    return trace;
}

void parse_id_or_exit(const char *text, unsigned *track, uint64_t *number) {
    if (!parse_call_id(text, track, number)) {
        complain("%s is no call's id; they look like 1.42", text);
        exit(EXIT_USAGE);
    }
}

struct plan *plan_or_exit(struct trace *trace, const char *id) {
    unsigned track = 0;
    uint64_t number = 0;
    const char *refusal;
    if (id)
        parse_id_or_exit(id, &track, &number);
    progress_begin(trace, NULL, id ? 1 : 2);
    struct plan *plan = plan_make(trace, track, number, &refusal);
    progress_end();
    if (!plan) {
        complain("cannot make the call again: %s", refusal);
        exit(EXIT_USAGE);
    }
    return plan;
}

void say_problems(const struct trace *trace) {
    enum { MOST_SAID = 10 };
    const GPtrArray *problems = trace->problems;
    for (guint i = 0; i < MIN(problems->len, MOST_SAID); i++)
        complain("the trace is incomplete: %s", (const char *)problems->pdata[i]);
    if (problems->len > MOST_SAID)
        complain("and in %u more ways, which summary --json lists", problems->len - MOST_SAID);
}

int finish_command(struct trace *trace, int status) {
    // A reader that has seen enough, such as head, is no failure.
    bool is_unread = output_is_unread();
    if ((fflush(stdout) != 0 || ferror(stdout)) && !is_unread && errno != EPIPE) {
        complain("cannot write the output: %s", strerror(errno));
        status = EXIT_USAGE;
    }
    pager_end();
    if (trace) {
        say_problems(trace);
        trace_close(trace);
    }
    text_release();
    return status;
}

const char *installed_path(const char *relative) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *bin = g_path_get_dirname(self ? self : ".");
    return text_take(g_canonicalize_filename(text_format("../%s", relative), bin));
}
