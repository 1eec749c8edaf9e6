// Makes LD_PRELOAD alone enough. The shim works as an audit library, and the loader reads LD_AUDIT
// only at start-up, so a preloaded copy starts the program again with it set. The library is linked
// with -z initfirst: this runs before any other constructor, and so nothing happens twice.

#include "shim/base/restart.h"
#include "tracer/format/directory.h"
#include "tracer/format/settings.h"
#include "tracer/write/files.h"

#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

enum { VARIABLE_BYTES = 2 * PATH_MAX };

static const char *own_path(void) {
    const struct link_map *map = _r_debug.r_map;
    while (map && map->l_ld != _DYNAMIC)
        map = map->l_next;
    return map ? map->l_name : "";
}

// Returns only if it fails, with an errno.
static int restart(const char *program, char **environment) {
    static char added[6][VARIABLE_BYTES] = {"GLIBC_TUNABLES="};
    static struct destination destination;
    static char library[PATH_MAX];
    const char *run = environment_value(environment, "CUTRACE_RUN");
    const char *wanted = environment_value(environment, "CUTRACE_OUTPUT");
    const char *auditors = environment_value(environment, "LD_AUDIT");
    char id[RUN_ID_BYTES];
    run_identify(environment, id);
    int error =
        directory_claim(wanted && *wanted ? wanted : NULL, program, run ? run : id, &destination);
    if (error || !realpath(own_path(), library))
        return error ? error : errno;
    if (!setting_more_tls(environment_value(environment, "GLIBC_TUNABLES"), SPARE_TLS_BYTES,
                          added[0] + strlen(added[0]), VARIABLE_BYTES - strlen(added[0])))
        return E2BIG;
    snprintf(added[1], VARIABLE_BYTES, "LD_AUDIT=%s%s%s", library, auditors ? ":" : "",
             auditors ? auditors : "");
    snprintf(added[2], VARIABLE_BYTES, "CUTRACE_OUTPUT=%s", destination.directory);
    snprintf(added[3], VARIABLE_BYTES, "CUTRACE_RUN=%s", run ? run : id);
    const char *first = run ? environment_value(environment, "CUTRACE_FIRST") : NULL;
    snprintf(added[4], VARIABLE_BYTES, "CUTRACE_FIRST=%ld",
             first ? strtol(first, NULL, 10) : getpid());
    snprintf(added[5], VARIABLE_BYTES, NVTX_VARIABLE "=%s", library);
    return restart_program(environment,
                           (char *[]){added[0], added[1], added[2], added[3], added[4], added[5]},
                           environment_value(environment, NVTX_VARIABLE) ? 5 : 6);
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
    const char *auditors = environment_value(environment, "LD_AUDIT");
    const char *preloads = environment_value(environment, "LD_PRELOAD");
    // An empty LD_AUDIT after a restart means that auditing has been given up.
    if ((auditors && strstr(auditors, SHIM_NAME)) || getauxval(AT_SECURE) ||
        (auditors && !*auditors && environment_value(environment, "CUTRACE_RESTARTED"))) {
        restart_restore_name(environment);
        return;
    }
    // Other constructors have run: the library was opened later, or libpthread took the first turn.
    if (environ || !preloads) {
        if (preloads && strstr(preloads, SHIM_NAME))
            say("not recording: before glibc 2.34, LD_PRELOAD comes too late; use the launcher");
        return;
    }
    environ = environment; // for the time zone
    int error = restart(argc ? argv[0] : "", environment);
    const char *wanted = environment_value(environment, "CUTRACE_OUTPUT");
    say("not recording into %.200s: %s", wanted ? wanted : ".", directory_problem(error));
    errno = 0;
}
