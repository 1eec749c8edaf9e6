// Looks for other copies of a library: in toolkits, conda environments, pip's packages, the
// loader's cache, and near the files that the process loaded. It gives up after two seconds.
#pragma once

#include "tracer/read/trace.h"

// The paths of usable files with this name, or with another version number after ".so". Those on
// the library path come first. NULL if the machine cannot be asked. `near` may be NULL.
json_t *copies_of(const struct process *process, const char *name, const char *near);

// Why the loader could not use what is at this path; NULL if it could, or if nothing is there.
const char *problem_of_path(const struct process *process, const char *path);
// Whether something is known to be at this path; and whether nothing is known to be.
bool path_exists(const struct process *process, const char *path);
bool path_is_absent(const struct process *process, const char *path);

// The size of the file, or zero.
uint64_t size_at_path(const struct process *process, const char *path);
// The path with links resolved, if that is known; or the path.
const char *real_path(const struct process *process, const char *path);
// A path as the loader tried it, made absolute. Lasts until text_release.
const char *absolute_path(const struct process *process, const char *path);

// Lasts until text_release too.
const char *directory_of(const char *path);
