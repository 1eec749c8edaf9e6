// The system's own loader is asked to list what a file needs, under the shim. That runs none of
// the file's code, and follows exactly the rules that a real load would.

#include "analyzers/machine/elf_file.h"
#include "analyzers/output/findings.h"
#include "analyzers/rules/rules.h"
#include "cli/common/cli.h"
#include "cli/common/terminal.h"
#include "cli/launcher/program.h"

#include <errno.h>

static struct trace *list_needs(const char *path) {
    g_autofree char *directory = program_list_needs(path);
    g_autofree char *error = NULL;
    if (!directory)
        exit(EXIT_USAGE);
    struct trace *trace = trace_open(directory, &error);
    program_remove_trace(directory);
    if (!trace || !trace->processes->len) {
        complain("the loader cannot list %s: it is linked statically, or is no program or library",
                 path);
        exit(EXIT_USAGE);
    }
    return trace;
}

// A bare name may be a program on PATH.
static const char *locate(const char *name) {
    g_autofree char *found =
        g_file_test(name, G_FILE_TEST_EXISTS) ? NULL : g_find_program_in_path(name);
    return text_take(g_canonicalize_filename(found ? found : name, NULL));
}

static void check_file(const char *name, const struct gpus *gpus, GPtrArray *findings,
                       GPtrArray *traces) {
    static const struct process no_process;
    const char *path = locate(name);
    struct elf_file file;
    if (!elf_file_open(&file, path)) {
        complain("cannot read %s: %s", name, strerror(errno));
        exit(EXIT_USAGE);
    }
    if (!file.elf && !strstr(base_name(path), ".so")) {
        complain("%s is no compiled program or library; to check a script, run it: cutrace PROGRAM",
                 name);
        exit(EXIT_USAGE);
    }
    bool is_program = file.elf && elf_file_is_program(&file);
    g_autoptr(GPtrArray) needs = elf_file_dynamic(&file, DT_NEEDED);
    bool is_static = needs->len == 0;
    elf_file_close(&file);
    g_autofree char *problem = elf_file_problem(path);
    if (problem) {
        struct finding *finding =
            finding_new(RULE_LIBRARY_BROKEN, &no_process, 0, "%s %s", path, problem);
        finding->fix = "Replace it with a sound file for this machine.";
        g_ptr_array_add(findings, finding);
    } else if (!is_static) {
        struct trace *trace = list_needs(path);
        g_ptr_array_add(traces, trace);
        g_ptr_array_extend_and_steal(findings,
                                     diagnose_file(trace->processes->pdata[0], is_program, gpus));
    }
}

int command_check(int argc, char **argv) {
    gboolean is_json = FALSE;
    g_autofree char *architecture = NULL;
    const GOptionEntry options[] = {
        JSON_OPTION(is_json),
        {"arch", 0, 0, G_OPTION_ARG_STRING, &architecture,
         "Check for this GPU and not for this machine's, as on a login node", "sm_90"},
        {0},
    };
    parse_options(&argc, argv, "FILE...", options);
    prepare_for_reading();
    struct gpus gpus = architecture ? (struct gpus){.count = 1} : gpus_of_this_machine();
    if (architecture && !g_regex_match_simple("^((sm|compute)_?)?\\d{1,2}\\.?\\d$", architecture,
                                              G_REGEX_CASELESS, 0)) {
        complain("--arch takes an architecture such as sm_90 or 9.0, not %s", architecture);
        return EXIT_USAGE;
    }
    for (const char *at = architecture; at && *at; at++)
        if (g_ascii_isdigit(*at))
            gpus.architectures[0] = gpus.architectures[0] * 10 + (unsigned)(*at - '0');
    if (argc < 2) {
        complain("check needs a program or library");
        return EXIT_USAGE;
    }
    g_autoptr(GPtrArray) traces = g_ptr_array_new_with_free_func((GDestroyNotify)trace_close);
    g_autoptr(GPtrArray) findings = g_ptr_array_new_with_free_func(finding_free);
    for (int i = 1; i < argc; i++)
        check_file(argv[i], &gpus, findings, traces);
    if (is_json)
        findings_print_json(stdout, findings, NULL);
    else if (findings->len)
        findings_print(stdout, findings, wants_colour(stdout));
    else
        printf("%s will load here.%s\n", argc > 2 ? "Each file" : text_safe(argv[1]),
               gpus.count
                   ? ""
                   : " There is no GPU here, so device code was not checked; --arch names one.");
    return finish_command(NULL, findings_count(findings, SEVERITY_ERROR) > 0);
}
