#include "analyzers/text/text.h"
#include "cli/common/cli.h"

#include <locale.h>

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *purpose;
} commands[] = {
    {"run", command_run, "Runs a program, records its GPU calls, and says why it failed."},
    {"diagnose", command_diagnose, "Findings, root cause first."},
    {"show", command_show, "The calls, with named and decoded arguments."},
    {"summary", command_summary, "Calls, errors and time by function and kernel."},
    {"memory", command_memory, "Who held device memory at the peak or at a call; leaks."},
    {"libs", command_libs, "Each GPU library loaded, and why that copy won."},
    {"diff", command_diff, "What differs between a working and a failing run."},
    {"report", command_report, "One page to attach to a bug report."},
    {"export", command_export, "The trace for Perfetto, or as CTF."},
    {"check", command_check, "Whether a file will load here, and has code for this GPU."},
    {"replay", command_replay, "Runs the failing call again on this GPU, alone."},
    {"repro", command_repro, "Writes the failing call as a small C program."},
    {"explain", command_explain, "A rule, or a status by name or number (cudnn 8, cuda 13)."},
};

static const struct command *find_command(const char *name) {
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

const char *command_purpose(const char *name) {
    return find_command(name)->purpose;
}

const char *command_list(void) {
    GString *list = g_string_new("Commands (cutrace COMMAND --help says more):\n");
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        g_string_append_printf(list, "  %-10s%s\n", commands[i].name, commands[i].purpose);
    return text_take(g_string_free(list, FALSE));
}

// Whether the words are the same but for this many wrong, missing, extra or swapped letters.
static bool is_within(const char *a, const char *b, int slips) {
    while (*a && g_ascii_tolower(*a) == *b)
        a++, b++;
    if (!*a || !*b || !slips)
        return strlen(a) + strlen(b) <= (size_t)slips;
    return is_within(a + 1, b + 1, slips - 1) || is_within(a + 1, b, slips - 1) ||
           is_within(a, b + 1, slips - 1) ||
           (a[0] == b[1] && a[1] == b[0] && is_within(a + 2, b + 2, slips - 1));
}

const char *command_near(const char *word) {
    for (int slips = 0; slips <= (strlen(word) > 5 ? 2 : 1); slips++)
        for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
            if (is_within(word, commands[i].name, slips))
                return commands[i].name;
    return NULL;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "");
    if (argc && strcmp(argv[0], PACKER_NAME) == 0)
        return command_packer(argc, argv);
    const struct command *command = argc > 1 ? find_command(argv[1]) : NULL;
    if (command)
        return command->run(argc - 1, argv + 1);
    static char run[] = "run";
    argv[0] = run;
    return command_run(argc, argv);
}
