#include "analyzers/machine/facts.h"

#include "tracer/format/privacy.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>

json_t *json_text(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static bool is_unchanged(const struct library *library) {
    struct stat status;
    return stat(library->path, &status) == 0 && S_ISREG(status.st_mode) &&
           (uint64_t)status.st_size == library->file_size &&
           (uint64_t)status.st_mtime == library->file_time &&
           (!library->file_time_ns || (uint64_t)status.st_mtim.tv_nsec == library->file_time_ns);
}

// Containers and virtual machines often share a name, so the loader must be the same too.
static bool is_this_machine(const struct process *process) {
    const struct library *loader = process_library_named(process, "ld-linux");
    struct utsname system;
    return uname(&system) == 0 && strcmp(system.nodename, process->host) == 0 &&
           (!loader || is_unchanged(loader));
}

// The launcher stores the answers in the trace.
static void mask_texts(json_t *value) {
    const char *key;
    json_t *member;
    char masked[PATH_MAX];
    bool is_cut;
    if (json_is_string(value)) {
        copy_masked(masked, sizeof masked, json_string_value(value), NULL, &is_cut);
        if (strstr(masked, MASK))
            json_string_set(value, masked);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        mask_texts(json_array_get(value, i));
    json_object_foreach (value, key, member) {
        mask_texts(member);
    }
}

// The finder may be asked where `file` is unchanged, or with no file on the same machine.
static json_t *fact(const struct process *process, const char *key, const struct library *file,
                    fact_finder *finder, const void *question) {
    g_autofree char *name = g_utf8_make_valid(key, -1);
    json_t *known = json_object_get(process->trace->facts, name);
    if (known)
        return json_is_null(known) ? NULL : known;
    if (!(file ? is_unchanged(file) : is_this_machine(process)))
        return NULL;
    json_t *answer = finder(process, question);
    mask_texts(answer);
    json_object_set_new(process->trace->facts, name, answer ? answer : json_null());
    return answer;
}

json_t *fact_of_host(const struct process *process, const char *key, fact_finder *finder,
                     const void *question) {
    g_autofree char *whole = g_strdup_printf("%s %s", process->host, key);
    return fact(process, whole, NULL, finder, question);
}

json_t *fact_of_file(const struct process *process, const struct library *library,
                     const char *topic, fact_finder *finder) {
    g_autofree char *key = g_strdup_printf("%s %s %" PRIu64 " %" PRIu64, topic, library->path,
                                           library->file_size, library->file_time);
    // A file can be built again within a second, and come out the same size.
    g_autofree char *exact = g_strdup_printf("%s.%" PRIu64, key, library->file_time_ns);
    return fact(process, library->file_time_ns ? exact : key, library, finder, library);
}
