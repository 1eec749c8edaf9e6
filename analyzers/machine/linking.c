#include "analyzers/machine/linking.h"

#include "analyzers/machine/elf_file.h"
#include "analyzers/machine/facts.h"
#include "analyzers/text/text.h"

#include <inttypes.h>

enum { MAX_UNRESOLVED = 4096 };

struct definition {
    const char *path, *symbol, *version;
};

static json_t *find_definition(const struct process *process, const void *question) {
    (void)process;
    const struct definition *wanted = question;
    struct elf_file file;
    if (!elf_file_open(&file, wanted->path))
        return NULL;
    g_autoptr(GArray) symbols = elf_file_symbols(&file);
    bool is_defined = false;
    for (unsigned i = 0; i < symbols->len; i++) {
        const struct elf_symbol *symbol = &g_array_index(symbols, struct elf_symbol, i);
        is_defined |= symbol->is_defined &&
                      (!wanted->symbol || strcmp(symbol->name, wanted->symbol) == 0) &&
                      (!wanted->version || g_strcmp0(symbol->version, wanted->version) == 0);
    }
    elf_file_close(&file);
    return json_boolean(is_defined);
}

bool file_defines(const struct process *process, const char *path, const char *symbol,
                  const char *version) {
    const char *key =
        text_format("defines %s %s@%s", path, symbol ? symbol : "", version ? version : "");
    return json_is_true(
        fact_of_host(process, key, find_definition, &(struct definition){path, symbol, version}));
}

static json_t *find_needs(const struct process *process, const void *question) {
    (void)process;
    struct elf_file file;
    if (!elf_file_open(&file, ((const struct library *)question)->path))
        return NULL;
    json_t *names = json_array();
    g_autoptr(GPtrArray) needed = elf_file_dynamic(&file, DT_NEEDED);
    FOR_EACH (const char, name, needed)
        json_array_append_new(names, json_text(name));
    elf_file_close(&file);
    return names;
}

json_t *needs_of(const struct process *process, const struct library *library) {
    return fact_of_file(process, library, "needs", find_needs);
}

struct loaded {
    const struct library *library;
    struct elf_file file;
    GArray *symbols;
};

static void free_loaded(void *data) {
    struct loaded *loaded = data;
    g_array_unref(loaded->symbols);
    elf_file_close(&loaded->file);
    g_free(loaded);
}

// A definition without a version serves any reference; one with a version serves that version
// and references without one.
static void add_definitions(GHashTable *defined, const GArray *symbols) {
    for (unsigned i = 0; i < symbols->len; i++) {
        const struct elf_symbol *symbol = &g_array_index(symbols, struct elf_symbol, i);
        if (!symbol->is_defined)
            continue;
        g_hash_table_add(defined, g_strdup(symbol->name));
        g_hash_table_add(defined, g_strconcat(symbol->name, "@", symbol->version, NULL));
    }
}

static void add_unresolved(json_t *unresolved, GHashTable *defined, const struct loaded *loaded) {
    for (unsigned i = 0; i < loaded->symbols->len && json_array_size(unresolved) < MAX_UNRESOLVED;
         i++) {
        const struct elf_symbol *symbol = &g_array_index(loaded->symbols, struct elf_symbol, i);
        if (symbol->is_defined || symbol->is_weak)
            continue;
        g_autofree char *exact =
            g_strconcat(symbol->name, symbol->version ? "@" : NULL, symbol->version, NULL);
        g_autofree char *unversioned = g_strconcat(symbol->name, "@", NULL);
        if (g_hash_table_contains(defined, exact) || g_hash_table_contains(defined, unversioned))
            continue;
        json_array_append_new(
            unresolved, json_pack("{so so so* so*}", "needer", json_text(loaded->library->path),
                                  "symbol", json_text(symbol->name), "version",
                                  symbol->version ? json_text(symbol->version) : NULL, "provider",
                                  symbol->provider ? json_text(symbol->provider) : NULL));
    }
}

static json_t *find_unresolved(const struct process *process, const void *question) {
    (void)question;
    g_autoptr(GPtrArray) files = g_ptr_array_new_with_free_func(free_loaded);
    g_autoptr(GHashTable) defined = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FOR_EACH (const struct library, library, process->libraries) {
        struct loaded loaded = {.library = library};
        if (library->unloaded_ns != INT64_MAX || !library->file_size)
            continue;
        // With one file gone or changed, whatever it defined would seem to be missing.
        if (!needs_of(process, library) || !elf_file_open(&loaded.file, library->path))
            return NULL;
        loaded.symbols = elf_file_symbols(&loaded.file);
        add_definitions(defined, loaded.symbols);
        g_ptr_array_add(files, g_memdup2(&loaded, sizeof loaded));
    }
    json_t *unresolved = json_array();
    FOR_EACH (const struct loaded, loaded, files)
        add_unresolved(unresolved, defined, loaded);
    return unresolved;
}

json_t *unresolved_symbols(const struct process *process) {
    return fact_of_host(process, text_format("unresolved %s", base_name(process->stem)),
                        find_unresolved, NULL);
}

static void add_fat_binary(const struct code_targets *found, void *distinct) {
    json_t *targets = json_array();
    for (size_t i = 0; i < found->count; i++)
        json_array_append_new(targets, json_pack("[III]", (json_int_t)found->targets[i].kind,
                                                 (json_int_t)found->targets[i].architecture,
                                                 (json_int_t)found->targets[i].ptx_version));
    size_t index;
    json_t *known;
    json_array_foreach (distinct, index, known) {
        if (json_equal(json_object_get(known, "targets"), targets)) {
            json_t *count = json_object_get(known, "count");
            json_integer_set(count, json_integer_value(count) + 1);
            json_decref(targets);
            return;
        }
    }
    json_array_append_new(distinct, json_pack("{si so}", "count", 1, "targets", targets));
}

static json_t *find_device_code(const struct process *process, const void *question) {
    (void)process;
    struct elf_file file;
    if (!elf_file_open(&file, ((const struct library *)question)->path))
        return NULL;
    json_t *distinct = json_array();
    elf_file_device_code(&file, add_fat_binary, distinct);
    elf_file_close(&file);
    return distinct;
}

json_t *device_code_of(const struct process *process, const struct library *library) {
    return fact_of_file(process, library, "device code", find_device_code);
}
