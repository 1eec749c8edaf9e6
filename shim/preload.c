// Makes LD_PRELOAD alone enough. The shim works as an audit library, and the loader reads LD_AUDIT
// only at start-up, so a preloaded copy starts the program again with it set. The library is linked
// with -z initfirst: this runs before any other constructor, and so nothing happens twice.

#include "tracer/format/directory.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

// The kernel allows no more than this for arguments and environment together.
enum { ARENA_BYTES = 64 << 20, MAX_COMMAND_BYTES = 6 << 20, NAME_BYTES = 16 };

// The program's allocator is not ready yet, and may never be needed.
static char *arena;

static void *take(size_t size) {
    arena += (size + 7) / 8 * 8;
    return arena - (size + 7) / 8 * 8;
}

static char *variable(const char *name, const char *value, const char *more) {
    char *text = take(strlen(name) + strlen(value) + (more ? strlen(more) : 0) + 3);
    sprintf(text, "%s=%s%s%s", name, value, more ? ":" : "", more ? more : "");
    return text;
}

// As the kernel got them: the loader edits argv when it is itself the program.
static char **original_arguments(void) {
    char *line = take(MAX_COMMAND_BYTES + 1);
    size_t length = 0;
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    for (ssize_t got; (got = read(file, line + length, MAX_COMMAND_BYTES - length)) > 0;)
        length += (size_t)got;
    close(file);
    char **arguments = take((length + 1) * sizeof *arguments);
    char **next = arguments;
    for (char *at = line; at < line + length; at += strlen(at) + 1)
        *next++ = at;
    return arguments;
}

static char **merged(char **added, size_t added_count, char **environment) {
    size_t count = 0;
    while (environment[count])
        count++;
    char **all = take((count + added_count + 1) * sizeof *all);
    char **next = mempcpy(all, added, added_count * sizeof *all);
    for (; *environment; environment++) {
        bool is_replaced = false;
        for (size_t i = 0; i < added_count; i++)
            is_replaced |= strncmp(*environment, added[i], strcspn(added[i], "=") + 1) == 0;
        if (!is_replaced)
            *next++ = *environment;
    }
    return all;
}

// The name that the program was started by, unless that is a script and this is its interpreter.
static const char *program_path(void) {
    const char *started_as = (const char *)getauxval(AT_EXECFN);
    struct stat named;
    struct stat running;
    if (started_as && stat(started_as, &named) == 0 && stat("/proc/self/exe", &running) == 0 &&
        named.st_ino == running.st_ino && named.st_dev == running.st_dev)
        return started_as;
    char *path = take(PATH_MAX);
    return readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? path : "/proc/self/exe";
}

// Returns only if it fails, with an errno.
static int restart(const char *library, const char *program, char **environment) {
    const char *run = environment_value(environment, "CUTRACE_RUN");
    const char *wanted = environment_value(environment, "CUTRACE_OUTPUT");
    char *trace = take(PATH_MAX);
    char *absolute = take(PATH_MAX);
    char id[RUN_ID_BYTES];
    char name[NAME_BYTES + 1] = "";
    char owner[32];
    run_identify(environment, id);
    int error = directory_claim(wanted && *wanted ? wanted : NULL, program, run ? run : id, trace);
    if (error)
        return error;
    char **arguments = original_arguments();
    if (!arguments || !realpath(library, absolute))
        return errno;
    prctl(PR_GET_NAME, name);
    snprintf(owner, sizeof owner, "%d", getpid());
    char *added[] = {
        variable("LD_AUDIT", absolute, environment_value(environment, "LD_AUDIT")),
        variable("CUTRACE_OUTPUT", trace, NULL),
        variable("CUTRACE_RUN", run ? run : id, NULL),
        variable("CUTRACE_RESTARTED", owner, name),
    };
    execve(program_path(), arguments, merged(added, sizeof added / sizeof *added, environment));
    return errno;
}

// A script's process is named after the script, and the restart named it after the interpreter.
static void restore_name(char **environment) {
    char *note = (char *)environment_value(environment, "CUTRACE_RESTARTED");
    char *name;
    if (note && strtol(note, &name, 10) == getpid() && *name == ':') {
        prctl(PR_SET_NAME, name + 1);
        *name = '-'; // A later exec by this process names it anew.
    }
}

__attribute__((constructor)) static void start(int argc, char **argv, char **environment) {
    Dl_info self;
    const char *auditors = environment_value(environment, "LD_AUDIT");
    if ((auditors && strstr(auditors, "libcutrace")) || getauxval(AT_SECURE)) {
        restore_name(environment);
        return;
    }
    // A program that opens the library later has run too far to be started again.
    const char *preloads = environment_value(environment, "LD_PRELOAD");
    if (environ || !preloads || !dladdr((void *)start, &self))
        return;
    char *memory = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    arena = memory;
    environ = environment; // for the time zone
    int error =
        memory == MAP_FAILED ? errno : restart(self.dli_fname, argc ? argv[0] : "", environment);
    const char *wanted = environment_value(environment, "CUTRACE_OUTPUT");
    dprintf(STDERR_FILENO, "cutrace: not recording into %s: %s\n", wanted ? wanted : ".",
            directory_problem(error));
    munmap(memory, ARENA_BYTES);
    errno = 0;
}
