// Which of the loader's failures broke the run: before main, in dlopen, or at a lazy binding.
// Programs probe for optional libraries all the time, and those failures are not findings.

#include "analyzers/machine/copies.h"
#include "analyzers/machine/linking.h"
#include "analyzers/rules/blame.h"
#include "analyzers/rules/exception.h"
#include "analyzers/rules/libraries.h"
#include "analyzers/rules/outcome.h"
#include "analyzers/rules/rules.h"

#include <signal.h>

static const struct search *last_search_before(const struct process *process, int64_t time_ns) {
    const struct search *last = NULL;
    FOR_EACH (const struct search, search, process->searches)
        if (search->time_ns <= time_ns)
            last = search;
    return last;
}

// The groups of a match, or NULL.
static char **match(const char *pattern, const char *text) {
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) found = NULL;
    return g_regex_match(regex, text, 0, &found) ? g_match_info_fetch_all(found) : NULL;
}

// Whether dlopen loaded this file and took it back; if not, the error is dlsym's.
static bool was_rolled_back(const struct process *process, const char *path, int64_t time_ns) {
    const struct library *library = library_called(process, path, time_ns);
    return library && library->unloaded_ns <= time_ns;
}

static struct finding *explain_error(const struct process *process, const struct event *error) {
    const char *text = read_event_loader_error(error).message;
    const struct search *search = last_search_before(process, error->time_ns);
    g_auto(GStrv) symbol = match("^(.*): undefined symbol: ([^,]+)(?:, version (.*))?$", text);
    g_auto(GStrv) versioned =
        match("^(.*): symbol (.*) version (.*) not defined in file (.*) with link", text);
    g_auto(GStrv) version = match("^(.*): version `(.*)' not found \\(required by (.*)\\)", text);
    struct missing_symbol missing;
    if (symbol) {
        bool is_import = was_rolled_back(process, symbol[1], error->time_ns);
        missing = (struct missing_symbol){is_import ? symbol[1] : NULL, symbol[2], symbol[3],
                                          is_import ? NULL : symbol[1], error->time_ns};
    } else if (versioned) {
        missing = (struct missing_symbol){versioned[1], versioned[2], versioned[3], versioned[4],
                                          error->time_ns};
    } else if (version) {
        missing = (struct missing_symbol){version[3], NULL, version[2], version[1], error->time_ns};
    } else if (!search || search->found) {
        return NULL;
    } else {
        struct finding *finding = finding_of_failed_search(process, search);
        // The loader has other complaints, and the file may be gone by now.
        if (finding->rule != RULE_LIBRARY_BROKEN && !read_event_loader_error(error).is_absent &&
            !strstr(text, "No such file")) {
            finding_free(finding);
            finding = finding_new(RULE_LIBRARY_BROKEN, process, search->time_ns,
                                  "%s could not be loaded", search->name);
            finding->fix = "Replace it with a sound library for this machine.";
        }
        return finding;
    }
    return finding_of_missing_symbol(process, missing);
}

static bool loaded_more(const struct process *process, const char *name, int64_t time_ns) {
    enum { LOADS_TO_REPORT = 2 };
    const char *stem = text_take(g_strndup(base_name(name), strcspn(base_name(name), ".:")));
    unsigned loads = 0;
    FOR_EACH (const struct library, library, process->libraries) {
        if (library->loaded_ns < time_ns || library->unloaded_ns != INT64_MAX ||
            strstr(library->path, "/lib-dynload/"))
            continue;
        if (++loads > LOADS_TO_REPORT ||
            g_str_has_prefix(base_name(library->path), text_format("%s.", stem)))
            return true;
    }
    return false;
}

// After a failure that mattered, a program does no more than report it.
static bool carried_on(const struct state *state, const char *name, int64_t time_ns) {
    return loaded_more(state->process, name, time_ns) || state->last_attempt_ns > time_ns ||
           was_stopped_from_outside(state->process) || has_faulted(state) || fatal_failure(state) ||
           !ended_soon_after(state->process, time_ns);
}

// dlsym is how programs ask what a library has; of a GPU library they mostly need it.
static bool is_probe(const struct process *process, const struct event *error,
                     bool is_gpu_library) {
    const char *text = read_event_loader_error(error).message;
    const struct search *search = last_search_before(process, error->time_ns);
    const char *symbol = strstr(text, ": undefined symbol");
    if (!symbol)
        return search && !search->found && has_stand_in(process, search);
    const char *path = text_format("%.*s", (int)(symbol - text), text);
    const struct library *caller = stack_caller(process, read_event_loader_error(error).stack);
    return !was_rolled_back(process, path, error->time_ns) &&
           (!is_gpu_library || (caller && caller->is_gpu_library) ||
            g_hash_table_size(process->codes));
}

static struct finding *examine_last_error(const struct state *state) {
    const struct process *process = state->process;
    const struct event *error = NULL;
    FOR_EACH (const struct event, event, process->events)
        if (event->kind == EVENT_LOADER_ERROR)
            error = event;
    if (!error)
        return NULL;
    enum library_id kind;
    unsigned major;
    const char *text = read_event_loader_error(error).message;
    uint64_t stack = read_event_loader_error(error).stack;
    bool is_gpu_library =
        library_of_file(text_take(g_strndup(text, strcspn(text, ":"))), &kind, &major);
    enum agreement agreement = exception_agreement(process, stack, TOPIC_LOADER_ERROR);
    bool is_quoted = agreement >= EXCEPTION_ON_TOPIC;
    // A child that was killed, for all that is known, may have been idle when the run failed.
    bool is_likely = (agreement == NO_EXCEPTION && process->status >= 0) ||
                     (is_gpu_library && !strstr(text, "undefined symbol") &&
                      exception_agreement(process, stack, TOPIC_GPU) >= EXCEPTION_ON_TOPIC);
    if (!is_quoted && (!is_likely || is_probe(process, error, is_gpu_library) ||
                       carried_on(state, text, error->time_ns)))
        return NULL;
    struct finding *finding = explain_error(process, error);
    if (!finding)
        return NULL;
    finding->stack = stack;
    finding_add(finding, "the loader says: %s", text);
    if (!is_quoted)
        finding_add(finding, "inferred to be the cause: the process did nothing more, and %s",
                    ending_text(process));
    return finding;
}

// The loader's own message went to stderr, so the files are read to find what it lacked.
static struct finding *examine_symbols(const struct process *process) {
    const json_t *unresolved = unresolved_symbols(process);
    struct missing_symbol missing = missing_symbol_of(json_array_get(unresolved, 0));
    for (size_t i = 0; i < json_array_size(unresolved); i++) {
        struct missing_symbol each = missing_symbol_of(json_array_get(unresolved, i));
        if (each.provider && !missing.provider)
            missing = each;
    }
    if (!missing.needer || !missing.symbol)
        return NULL;
    struct finding *finding = finding_of_missing_symbol(process, missing);
    finding->time_ns = process->end_ns;
    finding_add(finding, "the loader stopped the process %s",
                process->reached_main ? "at its first use" : "before main");
    if (json_array_size(unresolved) > 1)
        finding_add(finding, "%s undefined in all",
                    text_plural(json_array_size(unresolved), "symbol"));
    return finding;
}

// A shell passes on the status of a child that the launcher did not see end.
static bool was_stopped_by_loader(const struct process *process) {
    if (process->called_exit || process->signal)
        return false;
    if (!process->reached_main || process->status == LOADER_EXIT_STATUS)
        return true;
    FOR_EACH (const struct process, other, process->trace->processes)
        if (other->is_root && other->status == LOADER_EXIT_STATUS)
            return process->status < 0;
    return !process->trace->has_ended;
}

static struct finding *examine_last_search(const struct state *state) {
    const struct process *process = state->process;
    const struct search *search = last_search_before(process, INT64_MAX);
    if (!search)
        return NULL;
    // A truncated file maps, and kills whoever touches the part that is not there.

    if (process->signal == SIGBUS || process->status < 0) {
        struct finding *broken = finding_of_broken_file(process, search, search_last_path(search));
        if (broken)
            return broken;
    }
    if (search->found ||
        (!process->reached_main ? process->called_exit && path_exists(process, search->name)
                                : !search_failed(process, search)))
        return NULL;
    if (!process->reached_main && !process->called_exit)
        return finding_of_failed_search(process, search);
    // A GPU library that a statically linked runtime or cuDNN looked for, with no word of it after.
    enum library_id kind;
    unsigned major;
    if (!library_of_file(search->name, &kind, &major) ||
        carried_on(state, search->name, search->time_ns) ||
        exception_agreement(process, 0, TOPIC_GPU) == EXCEPTION_UNRELATED)
        return NULL;
    struct finding *finding = finding_of_failed_search(process, search);
    finding_add(finding, "inferred to be the cause: the process did nothing more, and %s",
                ending_text(process));
    return finding;
}

// Its name, without any version, is that of a library which was loaded after all.
static bool was_replaced(const struct process *process, const struct search *search) {
    const char *name = base_name(search->name);
    return process_library_named(process, text_format("%.*s.", (int)strcspn(name, "."), name));
}

// A library that was linked against CUDA's would not load, and the run did without the GPU.
static struct finding *examine_fallback(const struct model *model, const struct process *process) {
    g_autoptr(GPtrArray) missing = g_ptr_array_new();
    const struct search *first = NULL;
    FOR_EACH (const struct search, search, process->searches) {
        enum library_id kind;
        unsigned major;
        // A machine without a driver is meant to do without.
        if (!search->found && g_str_has_prefix(base_name(search->name), "libcuda.so") &&
            !was_replaced(process, search))
            return NULL;
        if (search->found || !library_of_file(search->name, &kind, &major) ||
            was_replaced(process, search) || !search->asker ||
            search->asker->unloaded_ns == INT64_MAX || !search_failed(process, search))
            continue;
        first = first ? first : search;
    }
    FOR_EACH_VALUE (const struct state, state, model->states)
        if (state->failures.last_work.track || state->streams.launch_count || state->has_gap)
            return NULL;
    if (!first)
        return NULL;
    struct finding *finding = finding_of_failed_search(process, first);
    const json_t *needs = needs_of(process, first->asker);
    for (size_t i = 0; i < json_array_size(needs); i++) {
        const char *name = json_string_value(json_array_get(needs, i));
        enum library_id kind;
        unsigned major;
        if (name && strcmp(name, first->name) != 0 && library_of_file(name, &kind, &major) &&
            !library_called(process, name, INT64_MAX))
            g_ptr_array_add(missing, (void *)name);
    }
    if (missing->len)
        finding_add(finding, "it also needs these, which the loader did not get to: %s",
                    text_list(missing, missing->len));
    finding_add(finding, "the run went on, and did no work on a GPU");
    finding->severity = SEVERITY_WARNING;
    return finding;
}

// In a notebook the process outlives an import that failed.
static struct finding *examine_live_import(const struct state *state) {
    const struct process *process = state->process;
    const struct event *error = NULL;
    FOR_EACH (const struct event, event, process->events)
        error = event->kind == EVENT_LOADER_ERROR ? event : error;
    struct event_loader_error told = read_event_loader_error(error);
    if (!error || !process_stack(process, told.stack).python_count ||
        is_probe(process, error, false) || loaded_more(process, told.message, told.time_ns))
        return NULL;
    struct finding *finding = explain_error(process, error);
    if (!finding)
        return NULL;
    finding->severity = SEVERITY_NOTE;
    finding->stack = told.stack;
    finding->time_ns = told.time_ns;
    finding_add(finding, "the loader says: %s", told.message);
    finding_add(finding, "the process is still running, and may have only been trying");
    return finding;
}

void examine_loader(const struct model *model, const struct state *state, GPtrArray *findings) {
    const struct process *process = state->process;
    struct finding *survived = process->is_running         ? examine_live_import(state)
                               : !run_failed(model->trace) ? examine_fallback(model, process)
                                                           : NULL;
    if (survived)
        g_ptr_array_add(findings, survived);
    // The last of the recorded searches and errors would not be the last that there was.
    if (process->lacks_newest_events || !failure_mattered(model, process)) {
        decline("it did not fail the run, or its last events are missing");
        return;
    }
    struct finding *finding = process->called_exit ? examine_last_error(state) : NULL;
    finding = finding ? finding : examine_last_search(state);
    if (!finding && was_stopped_by_loader(process) && !state->failures.unfinished->len)
        finding = examine_symbols(process);
    finding = finding || process->called_exit ? finding : examine_last_error(state);
    if (finding)
        g_ptr_array_add(findings, finding);
    else
        decline("no failure of the loader was the last thing that happened");
}
