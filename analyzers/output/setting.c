#include "analyzers/output/setting.h"

#include "analyzers/machine/facts.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/text/text.h"

const char *command_text(const struct process *process) {
    GString *command = g_string_new(NULL);
    for (size_t i = 0; i < process->arguments.count; i++)
        g_string_append_printf(command, "%s%s", i ? " " : "",
                               text_shell(texts_at(process->arguments, i)));
    return text_take(g_string_free(command, FALSE));
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

// Processes may differ, so a name has all of its values: in order, and the first few.
static void add(json_t *facts, const char *name, const char *value) {
    enum { MOST_VALUES = 8 };
    static const char between[] = " | ";
    name = text_safe(name);
    value = text_safe(value);
    const char *known = json_string_value(json_object_get(facts, name));
    g_auto(GStrv) values =
        g_strsplit(known ? text_format("%s%s%s", known, between, value) : value, between, 0);
    guint count = g_strv_length(values);
    qsort(values, count, sizeof *values, compare_texts);
    GString *all = g_string_new(NULL);
    for (guint i = 0, kept = 0; i < count && kept < MOST_VALUES; i++)
        if (!i || strcmp(values[i], values[i - 1]) != 0)
            g_string_append_printf(all, "%s%s", kept++ ? between : "", values[i]);
    if (count > MOST_VALUES && !g_str_has_suffix(all->str, values[count - 1]))
        g_string_append(all, CUT_MARK);
    json_object_set_new(facts, name, json_string(text_take(g_string_free(all, FALSE))));
}

static void add_process(json_t *setting, const struct process *process) {
    FOR_EACH (const struct event, event, process->devices) {
        struct event_device device = read_event_device(event);
        add(json_object_get(setting, "gpus"), text_format("GPU %d", (int)device.ordinal),
            text_format("%s, %s, sm_%d%d", device.name, text_bytes(device.memory),
                        (int)device.major, (int)device.minor));
    }
    for (size_t i = 0; i < process->environment.count; i++) {
        const char *variable = texts_at(process->environment, i);
        const char *equals = strchr(variable, '=');
        if (strcmp(variable, CUT_MARK) == 0)
            add(json_object_get(setting, "environment"), "(more variables)", CUT_MARK);
        // The first is new for every job, and the second is how the trace was made.
        if (equals && !g_str_has_prefix(variable, "SLURM_JOB_ID=") &&
            !strstr(variable, "/libcutrace.so") &&
            !g_str_has_prefix(variable, "CUDA_COREDUMP_FILE="))
            add(json_object_get(setting, "environment"),
                text_format("%.*s", (int)(equals - variable), variable), equals + 1);
    }
}

json_t *setting_of(const struct model *model) {
    json_t *setting = json_pack("{s{} s{} s{} s{}}", "run", "gpus", "libraries", "environment");
    json_t *run = json_object_get(setting, "run");
    FOR_EACH (const struct process, process, model->trace->processes) {
        if (process->is_root ||
            (!model->trace->has_ended && process == model->trace->processes->pdata[0])) {
            add(run, "command", command_text(process));
            add(run, "end", ending_text(process));
        } else if (process->description && process->arguments.count) {
            add(run, "commands of children", command_text(process));
        }
        add(run, "host", process->host);
        add_process(setting, process);
    }
    json_auto_t *libraries = libraries_gather(model->trace);
    const json_t *rows = json_object_get(libraries, "libraries");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const char *name = member_text(row, "name");
        const char *suffix = strstr(name, ".so");
        const char *version = member_text(row, "version");
        bool is_driver = strcmp(member_text(row, "library"), "driver") == 0;
        add(json_object_get(setting, is_driver ? "gpus" : "libraries"),
            is_driver
                ? "driver"
                : text_format("%.*s", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name),
            text_format("%s%s%s", version, *version ? ", " : "", member_text(row, "path")));
    }
    return setting;
}
