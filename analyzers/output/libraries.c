#include "analyzers/rules/libraries.h"
#include "analyzers/machine/copies.h"
#include "analyzers/machine/facts.h"
#include "analyzers/output/views.h"

// Copies under the same name, which the loader would have taken had they come first.
static json_t *shadowed_copies(const struct process *process, const struct library *library) {
    const char *name = *library->soname ? library->soname : base_name(library->path);
    const json_t *copies = copies_of(process, name, NULL);
    json_t *shadowed = copies ? json_array() : json_null();
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const char *path = json_string_value(json_array_get(copies, i));
        if (path && strcmp(base_name(path), name) == 0 &&
            strcmp(real_path(process, path), real_path(process, library->path)) != 0)
            json_array_append(shadowed, json_array_get(copies, i));
    }
    return shadowed;
}

static json_t *library_row(const struct process *process, const struct library *library) {
    const struct search *search = library->search;
    const char *suffix = strstr(base_name(real_path(process, library->path)), ".so.");
    const char *exact = library_version(process, library);
    const char *version = exact ? exact : suffix ? suffix + strlen(".so.") : NULL;
    return json_pack("{so ss so so? so? ss so s[]}", "name", json_text(base_name(library->path)),
                     "library", api_library(library->kind)->name, "path", json_text(library->path),
                     "version", version ? json_text(version) : NULL, "asked_by",
                     search && search->asker ? json_text(search->asker->path) : NULL,
                     "found_through", search ? search_source(search) : "LD_PRELOAD", "shadowed",
                     shadowed_copies(process, library), "pids");
}

json_t *libraries_gather(const struct trace *trace) {
    json_t *rows = json_array();
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (const struct process, process, trace->processes) {
        FOR_EACH (const struct library, library, process->libraries) {
            if (!library->is_gpu_library)
                continue;
            json_t *row = g_hash_table_lookup(by_path, library->path);
            if (!row) {
                json_array_append_new(rows, row = library_row(process, library));
                g_hash_table_insert(by_path, (void *)library->path, row);
            }
            if (library_version(process, library))
                json_object_set_new(row, "version", json_text(library_version(process, library)));
            json_array_append_new(json_object_get(row, "pids"), json_integer(process->pid));
        }
    }
    return json_pack("{so}", "libraries", rows);
}

void libraries_print(const json_t *libraries) {
    const json_t *rows = json_object_get(libraries, "libraries");
    if (!json_array_size(rows))
        puts("No GPU library was loaded.");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        const json_t *shadowed = json_object_get(row, "shadowed");
        const char *asker = member_text(row, "asked_by");
        printf("%s %s\n    %s\n    found through %s%s%s\n", member_text(row, "name"),
               member_text(row, "version"), member_text(row, "path"),
               member_text(row, "found_through"), *asker ? ", for " : "", asker);
        for (size_t at = 0; at < json_array_size(shadowed); at++)
            printf("    shadows %s\n", text_safe(json_string_value(json_array_get(shadowed, at))));
    }
}
