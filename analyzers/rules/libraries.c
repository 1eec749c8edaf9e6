// library-missing, library-broken, symbol-missing.

#include "analyzers/rules/libraries.h"

#include "analyzers/machine/copies.h"
#include "analyzers/machine/linking.h"
#include "analyzers/rules/rules.h"

#include <link.h>

enum { MOST_DIRECTORIES = 8, MOST_COPIES = 4 };

static const char *source_name(uint64_t flag) {
    return flag == LA_SER_LIBPATH   ? "LD_LIBRARY_PATH"
           : flag == LA_SER_RUNPATH ? "the rpath"
           : flag == LA_SER_CONFIG  ? "the loader's cache"
                                    : "the system's directories";
}

const char *search_source(const struct search *search) {
    const GPtrArray *tried = search->tried;
    return tried->len ? source_name(read_event_search(tried->pdata[tried->len - 1]).source)
                      : "its full path";
}

const char *search_last_path(const struct search *search) {
    const GPtrArray *tried = search->tried;
    return tried->len ? read_event_search(tried->pdata[tried->len - 1]).path : search->name;
}

const struct library *library_called(const struct process *process, const char *name,
                                     int64_t time_ns) {
    const struct library *found = NULL;
    FOR_EACH (const struct library, library, process->libraries)
        if (library->loaded_ns <= time_ns &&
            (strchr(name, '/')
                 ? strcmp(absolute_path(process, library->path), absolute_path(process, name)) == 0
                 : strcmp(library->soname, name) == 0 ||
                       strcmp(base_name(library->path), name) == 0))
            found = library;
    return found;
}

// The paths of a search, without the processor-specific subdirectories that the loader adds.
static GPtrArray *paths_tried(const struct search *search) {
    GPtrArray *events = g_ptr_array_new();
    FOR_EACH (const struct event, event, search->tried)
        if (!g_regex_match_simple(
                "/(glibc-hwcaps/[^/]+|tls|x86_64|aarch64|atomics|haswell|avx512_1|xeon_phi)/[^/]+$",
                read_event_search(event).path, 0, 0))
            g_ptr_array_add(events, (void *)event);
    return events;
}

bool has_stand_in(const struct process *process, const struct search *search) {
    const char *name = base_name(search->name);
    return search->asker && search->asker->is_gpu_library &&
           process_library_named(process, text_format("%.*s.", (int)strcspn(name, "."), name));
}

bool search_failed(const struct process *process, const struct search *search) {
    if (search->found || has_stand_in(process, search))
        return false;
    // The loader stops at the file that it takes, which may be one that it already has.
    const char *last = search_last_path(search);
    return path_is_absent(process, last) || problem_of_path(process, last);
}

const char *put_first(const char *copy) {
    return text_format("export LD_LIBRARY_PATH=%s${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
                       text_shell(directory_of(copy)));
}

static void add_askers(struct finding *finding, const struct search *search) {
    const char *chain = "";
    const struct library *asker = search ? search->asker : NULL;
    for (int depth = 0; asker && depth < MOST_DIRECTORIES; depth++) {
        // What Python loads, it loads for the script, which the stack shows.
        if (strstr(asker->path, "/lib-dynload/") || strstr(base_name(asker->path), "python3"))
            break;
        chain = text_format("%s%s%s", chain, depth ? ", which was loaded for " : "", asker->path);
        asker = asker->search ? asker->search->asker : NULL;
    }
    if (*chain)
        finding_add(finding, "it is needed by %s", chain);
}

static void add_places(struct finding *finding, const struct search *search) {
    static const uint64_t sources[] = {LA_SER_RUNPATH, LA_SER_LIBPATH, LA_SER_CONFIG,
                                       LA_SER_DEFAULT};
    g_autoptr(GPtrArray) tried = paths_tried(search);
    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        g_autoptr(GPtrArray) directories = g_ptr_array_new();
        FOR_EACH (const struct event, event, tried)
            if (read_event_search(event).source == sources[i])
                g_ptr_array_add(directories, (void *)directory_of(read_event_search(event).path));
        if (directories->len)
            finding_add(finding, "the loader looked in %s: %s", source_name(sources[i]),
                        text_list(directories, MOST_DIRECTORIES));
    }
    // The loader does not try a directory again once it has found that it does not exist.
    const char *library_path = process_variable(finding->process, "LD_LIBRARY_PATH");
    g_auto(GStrv) entries = g_strsplit(library_path ? library_path : "", ":", 0);
    for (char **entry = entries; tried->len && *entry; entry++)
        if (**entry && !strchr(*entry, '$') && path_is_absent(finding->process, *entry))
            finding_add(finding, "%s is in LD_LIBRARY_PATH, and does not exist", *entry);
    if (tried->len && !library_path)
        finding_add(finding, "LD_LIBRARY_PATH is not set");
}

struct finding *finding_of_broken_file(const struct process *process, const struct search *search,
                                       const char *path) {
    const char *problem = problem_of_path(process, path);
    if (!problem)
        return NULL;
    struct finding *finding =
        finding_new(RULE_LIBRARY_BROKEN, process, search ? search->time_ns : 0, "%s %s",
                    absolute_path(process, path), problem);
    add_askers(finding, search);
    finding->fix = strstr(problem, "truncated") || strstr(problem, "empty")
                       ? "Install it again, and check that the disk or quota is not full."
                       : "Replace it with a library for this machine.";
    size_t index;
    json_t *copy;
    json_array_foreach (copies_of(process, path, NULL), index, copy) {
        if (json_is_string(copy) &&
            strcmp(base_name(json_string_value(copy)), base_name(path)) == 0) {
            finding_add(finding, "there is a sound copy at %s", json_string_value(copy));
            finding->fix =
                text_format("%s Or: %s", finding->fix, put_first(json_string_value(copy)));
            break;
        }
    }
    return finding;
}

static void add_copies(struct finding *finding, const struct search *search) {
    const char *name = base_name(search->name);
    g_autoptr(GPtrArray) same = g_ptr_array_new();
    g_autoptr(GPtrArray) others = g_ptr_array_new();
    const json_t *copies =
        copies_of(finding->process, name, search->asker ? search->asker->path : NULL);
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const char *path = json_string_value(json_array_get(copies, i));
        if (path)
            g_ptr_array_add(strcmp(base_name(path), name) == 0 ? same : others, (void *)path);
    }
    const char *longer = NULL; // libx.so.8.0.61 is a libx.so.8.0 that has lost its link
    FOR_EACH (const char, path, others)
        if (g_str_has_prefix(base_name(path), text_format("%s.", name)))
            longer = longer ? longer : path;
    if (same->len) {
        finding_add(finding, "there is a copy, off the search path: %s",
                    text_list(same, MOST_COPIES));
        finding->fix = strchr(search->name, '/')
                           ? text_format("Load %s instead.", (const char *)same->pdata[0])
                           : put_first(same->pdata[0]);
        return;
    }
    if (others->len)
        finding_add(finding, "only other versions were found: %s", text_list(others, MOST_COPIES));
    else if (copies)
        finding_add(finding, "no copy was found in toolkits, conda environments, pip's packages or "
                             "the loader's cache");
    finding->fix =
        longer ? text_format("mkdir -p ~/lib && ln -s %s ~/lib/%s && export "
                             "LD_LIBRARY_PATH=~/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}",
                             text_shell(longer), text_shell(name))
               : text_format(
                     "Install the release that has %s and put its directory in LD_LIBRARY_PATH%s.",
                     name,
                     others->len ? ", or use a build for the version that you have. A link to "
                                   "another major version will not work"
                                 : "");
}

struct finding *finding_of_failed_search(const struct process *process,
                                         const struct search *search) {
    g_autoptr(GPtrArray) tried = paths_tried(search);
    struct finding *finding =
        strchr(search->name, '/') ? finding_of_broken_file(process, search, search->name) : NULL;
    FOR_EACH (const struct event, event, tried)
        finding = finding ? finding
                          : finding_of_broken_file(process, search, read_event_search(event).path);
    if (finding)
        return finding;
    if (g_str_has_prefix(search->name, "libcuda.so"))
        return finding_of_no_driver(process, search);
    finding = finding_new(RULE_LIBRARY_MISSING, process, search->time_ns, "%s was not found%s%s",
                          search->name, search->asker ? ", and is needed by " : "",
                          search->asker ? base_name(search->asker->path) : "");
    add_askers(finding, search);
    add_places(finding, search);
    add_copies(finding, search);
    return finding;
}

struct missing_symbol missing_symbol_of(const json_t *entry) {
    return (struct missing_symbol){json_string_value(json_object_get(entry, "needer")),
                                   json_string_value(json_object_get(entry, "symbol")),
                                   json_string_value(json_object_get(entry, "version")),
                                   json_string_value(json_object_get(entry, "provider")),
                                   INT64_MAX};
}

static const char *copy_that_defines(const struct process *process, const struct library *library,
                                     struct missing_symbol missing) {
    const char *name = *library->soname ? library->soname : library->path;
    const json_t *copies = copies_of(process, name, missing.needer);
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const char *path = json_string_value(json_array_get(copies, i));
        if (path && strcmp(base_name(path), base_name(name)) == 0 &&
            file_defines(process, path, missing.symbol, missing.version))
            return path;
    }
    return NULL;
}

// Without a version, nothing says which library should have a symbol: it is the needed one that
// has a copy with it, or else the one that its name belongs to.
static const struct library *find_provider(const struct process *process,
                                           struct missing_symbol missing) {
    const struct library *needer =
        missing.needer ? library_called(process, missing.needer, missing.time_ns) : NULL;
    const struct library *likely = NULL;
    if (missing.provider)
        return library_called(process, missing.provider, missing.time_ns);
    const json_t *needs = needer ? needs_of(process, needer) : NULL;
    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *name = json_string_value(json_array_get(needs, i));
        const struct library *library =
            name ? library_called(process, name, missing.time_ns) : NULL;
        if (library && copy_that_defines(process, library, missing))
            return library;
        if (library && ((library->is_gpu_library && missing.symbol &&
                         library_owns(api_library(library->kind), missing.symbol)) ||
                        g_strcmp0(missing.version, name) == 0))
            likely = library;
    }
    return likely;
}

static const char *prefer_copy(const struct library *provider, const char *copy) {
    const struct search *search = provider->search;
    // An rpath comes before LD_LIBRARY_PATH, and what is loaded already is not looked for again.
    bool is_by_path = !search || !search->tried->len ||
                      strcmp(search_source(search), source_name(LA_SER_RUNPATH)) == 0;
    return is_by_path
               ? text_format("export LD_PRELOAD=%s${LD_PRELOAD:+:$LD_PRELOAD}", text_shell(copy))
               : put_first(copy);
}

struct finding *finding_of_missing_symbol(const struct process *process,
                                          struct missing_symbol missing) {
    enum { MOST_LETTERS = 200 };
    const struct library *provider = find_provider(process, missing);
    const char *what = missing.symbol
                           ? text_shortened(text_demangled(missing.symbol, false), MOST_LETTERS)
                           : text_format("version %s", missing.version);
    const char *needer = missing.needer ? base_name(missing.needer) : "the program";
    struct finding *finding = provider ? finding_of_mixed_parts(process, provider) : NULL;
    if (finding)
        finding_add(finding, "%s lacks %s, which %s needs", provider->path, what, needer);
    else if (provider)
        finding = finding_new(RULE_SYMBOL_MISSING, process, missing.time_ns,
                              "%s lacks %s, which %s needs", provider->path, what, needer);
    else
        finding = finding_new(RULE_SYMBOL_MISSING, process, missing.time_ns,
                              "%s needs %s, and no loaded library has it", needer, what);
    finding->severity = SEVERITY_ERROR;
    if (missing.needer)
        finding_add(finding, "it is needed by %s%s%s", absolute_path(process, missing.needer),
                    missing.symbol && missing.version ? ", in version " : "",
                    missing.symbol && missing.version ? missing.version : "");
    if (missing.symbol && strcmp(what, missing.symbol) != 0)
        finding_add(finding, "the symbol is %s", missing.symbol);
    if (provider && provider->search)
        finding_add(finding, "that copy was found through %s%s%s", search_source(provider->search),
                    provider->search->asker ? ", for " : "",
                    provider->search->asker ? base_name(provider->search->asker->path) : "");
    const char *copy = provider ? copy_that_defines(process, provider, missing) : NULL;
    if (copy)
        finding_add(finding, "it shadows %s, which has it", copy);
    if (copy)
        finding->fix = prefer_copy(provider, copy);
    else if (!*finding->fix)
        finding->fix = provider
                           ? text_format("Install the release of %s that %s was built with, or a "
                                         "later one; or rebuild %s.",
                                         base_name(provider->path), needer, needer)
                           : text_format("%s was built against other versions of its libraries "
                                         "than these: rebuild it here, or install those.",
                                         needer);
    return finding;
}
