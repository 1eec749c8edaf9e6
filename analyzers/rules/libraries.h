// The findings about one library, however its failure came to light.
#pragma once

#include "analyzers/rules/finding.h"

// library-missing, library-broken or no-driver, for a search that loaded nothing.
struct finding *finding_of_failed_search(const struct process *process,
                                         const struct search *search);

// library-broken if the file at the path cannot be loaded, and otherwise NULL.
struct finding *finding_of_broken_file(const struct process *process, const struct search *search,
                                       const char *path);

struct missing_symbol {
    const char *needer;           // a path; NULL where the program asked with dlsym
    const char *symbol, *version; // either may be NULL
    const char *provider;         // the name or path of the library that should have it, or NULL
    int64_t time_ns;
};

// From an entry of unresolved_symbols.
struct missing_symbol missing_symbol_of(const json_t *entry);
struct finding *finding_of_missing_symbol(const struct process *process,
                                          struct missing_symbol missing);

// NVIDIA's libraries try several names for each part, and one of them may be loaded already.
bool has_stand_in(const struct process *process, const struct search *search);

// Whether it is known that no usable file was among those that the loader tried.
bool search_failed(const struct process *process, const struct search *search);

// "LD_LIBRARY_PATH", "the loader's cache": how the search's last path came to be tried.
const char *search_source(const struct search *search);
const char *search_last_path(const struct search *search);

// The exact version, or NULL.
const char *library_version(const struct process *process, const struct library *library);

// The last library loaded by that time with this path, soname or file name; or NULL.
const struct library *library_called(const struct process *process, const char *name,
                                     int64_t time_ns);

// The command that puts this file's directory first on the library path.
const char *put_first(const char *copy);
