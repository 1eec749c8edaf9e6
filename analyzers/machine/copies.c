#include "analyzers/machine/copies.h"

#include "analyzers/machine/elf_file.h"
#include "analyzers/machine/facts.h"
#include "analyzers/machine/processor.h"
#include "analyzers/text/text.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <glob.h>
#include <sys/stat.h>

enum { TIME_LIMIT_US = 2 * 1000 * 1000, MAX_COPIES = 32 };

#define TOOLKIT "{,/lib,/lib64,/targets/*/lib,/compat,/extras/CUPTI/lib64,/lib/" MULTIARCH "}"
#define WHEELS "{/nvidia/*/lib,/torch/lib,/*.libs}"
#define ENVIRONMENT "{/lib,/targets/*/lib,/lib/python3*/{site,dist}-packages" WHEELS "}"

struct query {
    const char *name, *near;
    const char *stem; // up to and with ".so"
    GHashTable *places, *files;
    json_t *found;
    gint64 deadline_us;
};

const char *absolute_path(const struct process *process, const char *path) {
    const char *base = g_path_is_absolute(process->directory) ? process->directory : "/";
    return text_take(g_canonicalize_filename(path, base));
}

const char *directory_of(const char *path) {
    return text_take(g_path_get_dirname(path));
}

static const char *escaped(const char *path) {
    GString *text = g_string_new(NULL);
    for (; *path; path++)
        g_string_append_printf(text, "%s%c", strchr("*?[]{},\\", *path) ? "\\" : "", *path);
    return text_take(g_string_free(text, FALSE));
}

// Links to one file count once, under the wanted name if one of them has it.
static void consider(struct query *query, const char *path) {
    struct stat status;
    if (stat(path, &status) != 0 || json_array_size(query->found) == MAX_COPIES)
        return;
    void *file = KEY(status.st_ino * 31 + status.st_dev);
    size_t place = (size_t)g_hash_table_lookup(query->files, file);
    g_autofree char *problem = place ? NULL : elf_file_problem(path);
    const char *known = json_string_value(json_array_get(query->found, place - 1));
    if (known && strcmp(base_name(known), query->name) != 0 &&
        (strcmp(base_name(path), query->name) == 0 || g_str_has_suffix(known, ".so"))) {
        json_array_set_new(query->found, place - 1, json_text(path));
    } else if (!place && !problem) {
        json_array_append_new(query->found, json_text(path));
        g_hash_table_insert(query->files, file, KEY(json_array_size(query->found)));
    }
}

// `base` is a path, and `below` a pattern.
static void look(struct query *query, const char *base, const char *below) {
    if (!base || g_get_monotonic_time() > query->deadline_us)
        return;
    const char *pattern = text_format("%s%s/%s*", escaped(base), below, escaped(query->stem));
    glob_t matches;
    if (!g_hash_table_add(query->places, (void *)pattern) ||
        glob(pattern, GLOB_BRACE, NULL, &matches))
        return;
    for (size_t i = 0; i < matches.gl_pathc; i++)
        consider(query, text_take(g_canonicalize_filename(matches.gl_pathv[i], "/")));
    globfree(&matches);
}

static void look_in_cache(struct query *query) {
    static char *listing;
    static bool was_listed;
    errno = 0;
    if (!was_listed && !g_spawn_command_line_sync("/sbin/ldconfig -p", &listing, NULL, NULL, NULL))
        exit_if_exhausted("the loader's cache");
    was_listed = true;
    g_auto(GStrv) lines = g_strsplit(listing ? listing : "", "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *arrow = strstr(*line, " => ");
        if (arrow && g_str_has_prefix(base_name(arrow), query->stem))
            consider(query, arrow + strlen(" => "));
    }
}

static const char *variable_path(const struct process *process, const char *name) {
    const char *value = process_variable(process, name);
    return value && *value ? absolute_path(process, value) : NULL;
}

static json_t *find_copies(const struct process *process, const void *question) {
    struct query query = *(const struct query *)question;
    const char *suffix = strstr(query.name, ".so");
    g_autoptr(GHashTable) places = query.places = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) files = query.files = g_hash_table_new(hash_number, NULL);
    query.stem =
        suffix ? text_format("%.*s.so", (int)(suffix - query.name), query.name) : query.name;
    query.found = json_array();
    query.deadline_us = g_get_monotonic_time() + TIME_LIMIT_US;
    const char *library_path = process_variable(process, "LD_LIBRARY_PATH");
    g_auto(GStrv) entries = g_strsplit_set(library_path ? library_path : "", ":;", 0);
    for (char **entry = entries; *entry; entry++)
        look(&query, absolute_path(process, *entry), "");
    look_in_cache(&query);
    static const char *const toolkits[] = {"CUDA_HOME",  "CUDA_PATH",  "CUDA_ROOT", "CUDNN_HOME",
                                           "CUDNN_PATH", "CUDNN_ROOT", "NCCL_HOME"};
    for (size_t i = 0; i < G_N_ELEMENTS(toolkits); i++)
        look(&query, variable_path(process, toolkits[i]), TOOLKIT);
    look(&query, variable_path(process, "VIRTUAL_ENV"), ENVIRONMENT);
    look(&query, variable_path(process, "CONDA_PREFIX"), "{,/envs/*,/../../envs/*}" ENVIRONMENT);
    look(&query, directory_of(directory_of(process->program)), ENVIRONMENT);
    FOR_EACH (const struct library, library, process->libraries) {
        const char *packages = strstr(library->path, "-packages/");
        if (packages)
            look(&query,
                 text_format("%.*s-packages", (int)(packages - library->path), library->path),
                 WHEELS);
    }
    if (query.near)
        look(&query, directory_of(query.near), "{,/*,/../lib,/../lib64}");
    look(&query, "",
         "{/usr/local/cuda*,/opt/cuda*,/usr/lib/cuda,/usr/local/nvidia,/usr/lib/wsl}" TOOLKIT);
    look(&query, "/opt/nvidia/hpc_sdk", "/*/*/{cuda,math_libs}/*/lib64");
    look(&query, "/usr", "{/lib64,/lib/" MULTIARCH ",/local/lib}");
    look(&query, g_get_home_dir(),
         "/{.local,{*conda*,*forge*,.conda,*mamba*}{,/envs/*}}" ENVIRONMENT);
    look(&query, "/opt/conda", "{,/envs/*}" ENVIRONMENT);
    look(&query, process->directory, "{,/*,/*/lib,/*/lib64}");
    return query.found;
}

json_t *copies_of(const struct process *process, const char *name, const char *near) {
    struct query query = {.name = base_name(name), .near = near};
    return fact_of_host(process, text_format("copies %s", query.name), find_copies, &query);
}

static json_t *examine_path(const struct process *process, const void *question) {
    (void)process;
    struct stat status;
    if (lstat(question, &status) != 0)
        return json_object();
    g_autofree char *problem = elf_file_problem(question);
    char *real = realpath(question, NULL);
    json_int_t size = stat(question, &status) == 0 ? status.st_size : 0;
    json_t *answer =
        json_pack("{sI so so*}", "size", size, "real", json_text(real ? real : question), "problem",
                  problem ? json_text(problem) : NULL);
    free(real);
    return answer;
}

static json_t *path_fact(const struct process *process, const char *path) {
    const char *absolute = *path == '/' ? path : text_format("%s/%s", process->directory, path);
    return fact_of_host(process, text_format("path %s", absolute), examine_path, absolute);
}

const char *problem_of_path(const struct process *process, const char *path) {
    return json_string_value(json_object_get(path_fact(process, path), "problem"));
}

bool path_exists(const struct process *process, const char *path) {
    return json_object_size(path_fact(process, path)) > 0;
}

bool path_is_absent(const struct process *process, const char *path) {
    return path_fact(process, path) && !path_exists(process, path);
}

uint64_t size_at_path(const struct process *process, const char *path) {
    return (uint64_t)json_integer_value(json_object_get(path_fact(process, path), "size"));
}

const char *real_path(const struct process *process, const char *path) {
    const char *real = json_string_value(json_object_get(path_fact(process, path), "real"));
    return real ? real : path;
}
