#include "analyzers/output/findings.h"
#include "analyzers/output/report/report.h"
#include "analyzers/output/setting.h"
#include "analyzers/output/verdict.h"

enum { MOST_FINDINGS = 5, MOST_LETTERS = 300 };

// Everything from the trace goes inside a fence that nothing in it can close.
static void print_fenced(FILE *out, const char *text) {
    const char *fence = "```";
    while (strstr(text, fence))
        fence = text_format("%s`", fence);
    fprintf(out, "%stext\n%s%s\n", fence, text, fence);
}

void report_markdown(FILE *out, const struct model *model, const GPtrArray *findings) {
    g_autoptr(GPtrArray) shown = g_ptr_array_new();
    FOR_EACH (struct finding, finding, findings)
        if (shown->len < MOST_FINDINGS)
            g_ptr_array_add(shown, finding);
    char *text = NULL;
    FILE *memory = open_memstream(&text, &(size_t){0});
    findings_print(memory, shown, false);
    if (findings->len > shown->len)
        fprintf(memory, "\nand %u more\n", findings->len - shown->len);
    if (!findings->len)
        fprintf(memory, "%s\n", verdict_sentence(model));
    notices_print(memory, model->trace);
    FOR_EACH (const char, problem, model->trace->problems)
        fprintf(memory, "The trace is incomplete: %s\n", text_safe(problem));
    fclose(memory);
    fputs("### What cutrace found\n\n", out);
    print_fenced(out, text);
    free(text);
    json_auto_t *setting = setting_of(model);
    g_autoptr(GString) lines = g_string_new(NULL);
    const char *topic;
    json_t *facts;
    json_object_foreach (setting, topic, facts) {
        const char *name;
        const json_t *value;
        json_object_foreach (facts, name, value) {
            g_string_append_printf(lines, "%-24s %s\n", name,
                                   text_shortened(json_string_value(value), MOST_LETTERS));
        }
    }
    fputs("\n<details><summary>GPU, driver, libraries and environment</summary>\n\n", out);
    print_fenced(out, lines->str);
    fputs("\n</details>\n", out);
}
