#include "cli/common/cli.h"

#include "analyzers/output/views.h"
#include "cli/common/terminal.h"

int command_diff(int argc, char **argv) {
    gboolean is_json = FALSE;
    parse_options(&argc, argv, "GOOD BAD", (const GOptionEntry[]){JSON_OPTION(is_json), {0}});
    if (argc != 3) {
        complain(
            "diff takes two traces: that of the run that worked, then that of the one that failed");
        return EXIT_USAGE;
    }
    struct trace *good = open_trace(2, (char *[]){argv[0], argv[1]});
    struct trace *bad = open_trace(2, (char *[]){argv[0], argv[2]});
    progress_begin(good, bad, 3);
    struct model *good_model = model_build(good);
    struct model *bad_model = model_build(bad);
    json_auto_t *diff = diff_gather(good_model, bad_model);
    progress_end();
    pager_begin();
    (is_json ? json_print : diff_print)(diff);
    model_free(good_model);
    model_free(bad_model);
    return finish_command(bad, finish_command(good, 0));
}
