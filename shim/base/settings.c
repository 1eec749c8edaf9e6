#include "shim/base/settings.h"

#include "tracer/format/settings.h"
#include "tracer/write/files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

struct settings settings;

static void find_library(void) {
    const char *auditors = "";
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "LD_AUDIT=", strlen("LD_AUDIT=")) == 0 &&
            strstr(*variable, SHIM_NAME))
            auditors = *variable + strlen("LD_AUDIT=");
    const char *name = strstr(auditors, SHIM_NAME);
    if (!name)
        return;
    const char *start = memrchr(auditors, ':', (size_t)(name - auditors));
    start = start ? start + 1 : auditors;
    snprintf(settings.library, PATH_MAX, "%.*s", (int)strcspn(start, ":"), start);
    const char *slash = strrchr(settings.library, '/');
    snprintf(settings.library_directory, PATH_MAX, "%.*s",
             slash ? (int)(slash + 1 - settings.library) : 0, settings.library);
}

static uint64_t number_in(const char *name) {
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

bool settings_read(void) {
    struct ring_settings *ring = &settings.ring;
    const char *trace = getenv("CUTRACE_OUTPUT");
    const char *rings = getenv("CUTRACE_RINGS");
    const char *run = getenv("CUTRACE_RUN");
    if (!trace || !run)
        return false;
    snprintf(ring->destination.directory, sizeof ring->destination.directory, "%s", trace);
    snprintf(ring->ring_directory, sizeof ring->ring_directory, "%s", rings ? rings : trace);
    name_tag(run, ring->destination.tag);
    ring->packer = number_in("CUTRACE_PACKER");
    ring->is_first = number_in("CUTRACE_FIRST") == (uint64_t)getpid();
    ring->program = settings.program;
    ring->max_bytes = setting_max_size(getenv("CUTRACE_MAX_SIZE"));
    if (!ring->max_bytes && ring->is_first)
        say("CUTRACE_MAX_SIZE is ignored: it takes a size of 16M or more, such as 4G");
    if (!ring->max_bytes)
        ring->max_bytes = setting_max_size(NULL);
    settings.records_all_calls = setting_is_on(getenv("CUTRACE_ALL"));
    // Where the loader is run by name, the kernel takes it for the program.
    if (getauxval(AT_BASE) == 0)
        snprintf(settings.program, PATH_MAX, "%s", program_invocation_name);
    else if (readlink("/proc/self/exe", settings.program, PATH_MAX - 1) < 0)
        strcpy(settings.program, "?");
    find_library();
    return true;
}
