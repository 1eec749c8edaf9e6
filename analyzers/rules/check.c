// What `cutrace check` finds in a file, from the loader's listing of it.

#include "analyzers/machine/elf_file.h"
#include "analyzers/machine/linking.h"
#include "analyzers/rules/libraries.h"
#include "analyzers/rules/rules.h"

static bool is_of_gpu_api(const char *symbol) {
    FOR_EACH_LIBRARY (library)
        if (*library->files && library_owns(library, symbol))
            return true;
    return false;
}

// One finding for each pair of files.
static void check_symbols(const struct process *process, bool is_program, GPtrArray *findings) {
    g_autoptr(GHashTable) reported = g_hash_table_new(g_str_hash, g_str_equal);
    const json_t *unresolved = unresolved_symbols(process);
    for (size_t i = 0; i < json_array_size(unresolved); i++) {
        struct missing_symbol missing = missing_symbol_of(json_array_get(unresolved, i));
        // A plug-in takes symbols from the program that loads it, as an extension does from Python.
        if ((!is_program && !missing.version && !is_of_gpu_api(missing.symbol)) ||
            !g_hash_table_add(reported,
                              (void *)text_format("%s %s", missing.needer,
                                                  missing.provider ? missing.provider : "")))
            continue;
        g_ptr_array_add(findings, finding_of_missing_symbol(process, missing));
    }
}

// A runtime that is linked statically has no version, but it has the names of its functions.
static bool has_runtime_of(const struct elf_file *file, unsigned major) {
    enum { ENOUGH = 8 };
    const struct api *api = api_built_in;
    unsigned tried = 0;
    unsigned found = 0;
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS) && tried < ENOUGH; i++) {
        const struct api_function *function = api_function(api, i);
        const char *name = api_string(api, function->name);
        if (function->library != API_RUNTIME || g_bit_nth_lsf(function->majors, -1) != (int)major ||
            api_find_function(api, name, API_RUNTIME, major - 1) >= 0)
            continue;
        tried++;
        found += elf_file_has_text(file, name);
    }
    return found > tried / 2;
}

// The major version of the runtime that the file is or has inside it, if that is later; or zero.
static unsigned runtime_after(const struct library *library, unsigned major) {
    if (library->is_gpu_library)
        return library->kind == API_RUNTIME && library->major > major ? library->major : 0;
    struct elf_file file;
    if (!elf_file_open(&file, library->path))
        return 0;
    unsigned found = api_nearest_major(api_built_in, API_RUNTIME, NO_MAJOR);
    // Only the runtime itself has this.
    if (found <= major || !elf_file_has_text(&file, "/cudart.shm.%x.%x.%llx"))
        found = 0;
    while (found > major && !has_runtime_of(&file, found))
        found--;
    elf_file_close(&file);
    return found > major ? found : 0;
}

static void check_driver(const struct process *process, const struct library *library,
                         const struct gpus *gpus, GPtrArray *findings) {
    unsigned major = gpus->driver_version ? runtime_after(library, gpus->driver_version / 1000) : 0;
    if (!major)
        return;
    struct finding *finding = finding_new(
        RULE_DRIVER_TOO_OLD, process, 0, "%s is of CUDA %u, and the driver supports CUDA %u.%u",
        library->path, major, gpus->driver_version / 1000, gpus->driver_version % 1000 / 10);
    finding->fix = "Use a build for the driver's major version of CUDA, or update the driver.";
    g_ptr_array_add(findings, finding);
}

GPtrArray *diagnose_file(const struct process *process, bool is_program, const struct gpus *gpus) {
    GPtrArray *findings = g_ptr_array_new_with_free_func(finding_free);
    g_autoptr(GHashTable) missing = g_hash_table_new(g_str_hash, g_str_equal);
    FOR_EACH (const struct search, search, process->searches) {
        const struct library *found = search->found;
        struct finding *finding =
            found && found->file_size ? finding_of_broken_file(process, search, found->path) : NULL;
        if (((found && !found->file_size) || search_failed(process, search)) &&
            g_hash_table_add(missing, (void *)search->name))
            finding = finding_of_failed_search(process, search);
        if (finding)
            g_ptr_array_add(findings, finding);
    }
    if (!findings->len)
        check_symbols(process, is_program, findings);
    bool has_symbol_errors = findings->len;
    FOR_EACH (const struct library, library, process->libraries) {
        struct finding *finding =
            has_symbol_errors ? NULL : finding_of_mixed_parts(process, library);
        if (finding)
            g_ptr_array_add(findings, finding);
        check_driver(process, library, gpus, findings);
        for (unsigned i = 0; i < gpus->count && !library->is_gpu_library; i++)
            if ((finding = finding_of_file_code(process, library, gpus->architectures[i])))
                g_ptr_array_add(findings, finding);
    }
    return findings;
}
