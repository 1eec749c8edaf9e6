#include "shim/base/restart.h"

#include "tracer/format/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NOTE "CUTRACE_RESTARTED"

// The kernel allows no more than this for arguments and environment together.
enum { ARENA_BYTES = 64 << 20, MAX_COMMAND_BYTES = 6 << 20, NAME_BYTES = 16 };

// The program's allocator is not ready yet, and may never be needed.
static char *arena;

static void *take(size_t size) {
    arena += (size + 7) / 8 * 8;
    return arena - (size + 7) / 8 * 8;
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

static char **merged(char *const *added, size_t added_count, char *note, char *const *environment) {
    size_t count = 0;
    while (environment[count])
        count++;
    char **all = take((count + added_count + 2) * sizeof *all);
    char **next = all;
    for (; *environment; environment++) {
        bool is_replaced = strncmp(*environment, NOTE "=", strlen(NOTE "=")) == 0;
        for (size_t i = 0; i < added_count; i++)
            is_replaced |= strncmp(*environment, added[i], strcspn(added[i], "=") + 1) == 0;
        if (!is_replaced)
            *next++ = *environment;
    }
    // Last, so that they are hidden if the shim's other variables are.
    *(char **)mempcpy(next, added, added_count * sizeof *all) = note;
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

int restart_program(char *const *environment, char *const *added, size_t added_count) {
    char *memory = mmap(NULL, ARENA_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return errno;
    arena = memory;
    char name[NAME_BYTES + 1] = "";
    char note[sizeof NOTE + sizeof name + 16];
    prctl(PR_GET_NAME, name);
    snprintf(note, sizeof note, NOTE "=%d:%s", getpid(), name);
    char **arguments = original_arguments();
    if (arguments)
        execve(program_path(), arguments, merged(added, added_count, note, environment));
    int error = errno;
    munmap(memory, ARENA_BYTES);
    return error;
}

void restart_restore_name(char *const *environment) {
    char *note = (char *)environment_value(environment, NOTE);
    char *name;
    if (note && strtol(note, &name, 10) == getpid() && *name == ':') {
        prctl(PR_SET_NAME, name + 1);
        *name = '-'; // A later exec by this process names it anew.
    }
}
