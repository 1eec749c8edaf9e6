// Whether the shim can get into a program that is about to be started.
#pragma once

#include <stdbool.h>

// Traces hold these numbers.
enum obstacle {
    OBSTACLE_NONE,
    OBSTACLE_STATIC,
    OBSTACLE_PRIVILEGED,  // setuid, setgid or with capabilities
    OBSTACLE_FOREIGN,     // 32-bit, or for another processor
    OBSTACLE_OTHER_LIBC,  // such as musl
    OBSTACLE_NO_SHIM,     // its file cannot be reached from there
    OBSTACLE_ENVIRONMENT, // the variables could not be put back
    OBSTACLE_OTHER_USER,
};

// `path` is as openat takes it, or empty for `directory` itself. A script is judged by its
// interpreter, and a file that cannot be read has no obstacle.
enum obstacle executable_obstacle(int directory, const char *path);
// For a name that is looked up in `search_path`, as execvp does.
enum obstacle executable_obstacle_on_path(const char *name, const char *search_path);

// Whether that program's loader would complain about LD_AUDIT on the program's stderr.
static inline bool obstacle_is_noisy(enum obstacle obstacle) {
    return obstacle == OBSTACLE_FOREIGN || obstacle == OBSTACLE_NO_SHIM;
}

// "it is linked statically"
const char *obstacle_text(enum obstacle obstacle);
