// library-mismatch: parts that must match come from different releases.

#include "analyzers/machine/copies.h"
#include "analyzers/rules/libraries.h"
#include "analyzers/rules/rules.h"

// As in libcublas.so.12.4.5.8; or NULL.
static const char *version_in_name(const struct process *process, const struct library *library) {
    const char *suffix = strstr(base_name(real_path(process, library->path)), ".so.");
    const char *version = suffix ? suffix + strlen(".so.") : "";
    return strchr(version, '.') != strrchr(version, '.') ? version : NULL;
}

// The library that `part` is a part of, or NULL.
static const struct library *whole_of(const struct process *process, const struct library *part) {
    const struct api_library *whole = part->is_gpu_library ? api_library(part->kind)->whole : NULL;
    if (!whole ||
        g_regex_match_simple(text_format("^%s[-.]", *whole->files), part->soname, G_REGEX_RAW, 0))
        return NULL;
    return library_called(process, text_format("%s.so.%u", *whole->files, part->major), INT64_MAX);
}

static const char *sibling_of(const struct process *process, const struct library *whole,
                              const struct library *part) {
    return text_format("%s/%s", directory_of(real_path(process, whole->path)), part->soname);
}

// Asking the two for their versions would not tell, since the whole passes the question on.
static bool is_mixed(const struct process *process, const struct library *whole,
                     const struct library *part) {
    if (version_in_name(process, whole) && version_in_name(process, part))
        return strcmp(version_in_name(process, whole), version_in_name(process, part)) != 0;
    uint64_t own_size = size_at_path(process, sibling_of(process, whole, part));
    return own_size && own_size != part->file_size;
}

const char *library_version(const struct process *process, const struct library *library) {
    FOR_EACH (const struct library, part, process->libraries)
        if (whole_of(process, part) == library && is_mixed(process, library, part))
            return version_in_name(process, library);
    return library->version ? library->version : version_in_name(process, library);
}

struct finding *finding_of_mixed_parts(const struct process *process, const struct library *part) {
    const struct library *whole = whole_of(process, part);
    if (!whole || !is_mixed(process, whole, part))
        return NULL;
    struct finding *finding = finding_new(RULE_LIBRARY_MISMATCH, process, part->loaded_ns,
                                          "%s and %s come from different releases",
                                          base_name(whole->path), base_name(part->path));
    const struct library *both[] = {whole, part};
    for (size_t i = 0; i < G_N_ELEMENTS(both); i++) {
        const char *version = library_version(process, both[i]);
        finding_add(finding, "%s%s%s%s%s", both[i]->path, version ? " is " : "",
                    version ? version : "", both[i]->search ? ", found through " : "",
                    both[i]->search ? search_source(both[i]->search) : "");
    }
    if (path_exists(process, sibling_of(process, whole, part)))
        finding_add(finding, "the one that came with %s is %s", base_name(whole->path),
                    sibling_of(process, whole, part));
    finding->fix =
        text_format("Load both from one place: %s", put_first(real_path(process, whole->path)));
    return finding;
}

// cuDNN and NVRTC load their parts when a call first needs them.
static struct finding *explain_missing_part(const struct call *call) {
    const struct process *process = call_process(call);
    const struct search *failed = NULL;
    if (call->result && !call_status_means(call, STATUS_MEANS_MISSING_PART))
        return NULL;
    FOR_EACH (const struct search, search, process->searches) {
        if (search->time_ns < call_time_ns(call) ||
            (call->result && search->time_ns > call_end_ns(call)))
            continue;
        // It tries its own directory, and then several names; the last is the plainest.
        failed = search_failed(process, search) ? search : search->found ? NULL : failed;
    }
    return failed ? finding_of_failed_search(process, failed) : NULL;
}

static bool serves(const struct library *library, const struct call *call) {
    return library->is_gpu_library && (library->kind == call->function->library ||
                                       api_library(library->kind)->whole == call_library(call));
}

struct finding *explain_libraries(const struct model *model, const struct failure *failure) {
    (void)model;
    const struct call *call = failure->call;
    const struct process *process = call_process(call);
    struct finding *finding = explain_missing_part(call);
    bool says_mismatch = call_status_means(call, STATUS_MEANS_MIXED_PARTS);
    bool blames_caller = call_status_means(call, STATUS_MEANS_BAD_ARGUMENT);
    FOR_EACH (const struct library, library, process->libraries)
        if (!finding && !blames_caller && serves(library, call) &&
            (finding = finding_of_mixed_parts(process, library)) && !says_mismatch)
            finding_add(finding, "inferred to be why %s failed, since nothing else explains it",
                        called_as(call));
    if (!finding && says_mismatch) {
        finding = finding_of_call(RULE_LIBRARY_MISMATCH, call,
                                  "%s found that the parts of %s come from different releases",
                                  called_as(call), call_library(call)->title);
        FOR_EACH (const struct library, library, process->libraries)
            if (serves(library, call))
                finding_add(finding, "loaded: %s", library->path);
        finding->fix = "Install one release again, and take the others off the library path.";
    }
    if (finding) {
        finding->call = call;
        finding->stack = call_stack(call);
    }
    return finding ? finding : decline("no part of its library is missing or of another release");
}

void examine_library_parts(const struct model *model, const struct state *state,
                           GPtrArray *findings) {
    (void)model;
    const struct process *process = state->process;
    const struct library *runtime = NULL;
    decline(process->was_forked ? "its libraries are its parent's" : "the libraries' parts match");
    if (process->was_forked)
        return;
    FOR_EACH (const struct library, library, process->libraries) {
        struct finding *finding = finding_of_mixed_parts(process, library);
        if (finding)
            finding->severity = SEVERITY_WARNING;
        if (library->is_gpu_library && library->kind == API_RUNTIME && runtime &&
            runtime->major != library->major) {
            finding = finding_new(RULE_LIBRARY_MISMATCH, process, library->loaded_ns,
                                  "the runtimes of CUDA %u and CUDA %u are both loaded",
                                  runtime->major, library->major);
            finding_add(finding, "%s and %s", runtime->path, library->path);
            finding->fix = "This works as long as they share only device pointers and streams. "
                           "`cutrace libs` shows who asked for each.";
            finding->severity = SEVERITY_NOTE;
            finding->is_minor = true;
        }
        runtime = library->is_gpu_library && library->kind == API_RUNTIME ? library : runtime;
        if (finding)
            g_ptr_array_add(findings, finding);
    }
}
