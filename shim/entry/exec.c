// Much of this runs in the child of a vfork, so it changes no static variable.

#include "shim/entry/children.h"

#include "shim/base/environment.h"
#include "shim/base/process.h"
#include "shim/base/program_libc.h"
#include "shim/base/settings.h"
#include "tracer/format/executable.h"
#include "tracer/format/incident.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { VARIABLES_ON_STACK = 256, NAME_BYTES = PATH_MAX / 4 };

typedef int spawner(pid_t *, const char *, const void *, const void *, char *const *,
                    char *const *);

static struct {
    int (*execve)(const char *, char *const *, char *const *);
    int (*execvpe)(const char *, char *const *, char *const *);
    int (*execveat)(int, const char *, char *const *, char *const *, int);
    int (*fexecve)(int, char *const *, char *const *);
    spawner *posix_spawn, *posix_spawnp;
    int (*system)(const char *);
    FILE *(*popen)(const char *, const char *);
} real;

struct request {
    enum { BY_PATH, BY_SEARCH, BY_DIRECTORY, BY_DESCRIPTOR } way;
    const char *path;
    char *const *arguments, *const *environment;
    int directory, flags;
    spawner *spawn; // NULL for an exec
    pid_t *pid;
    const void *actions, *attributes;
};

// Returns zero or an errno.
static int carry_out(const struct request *request, char *const *environment) {
    if (request->spawn)
        return request->spawn(request->pid, request->path, request->actions, request->attributes,
                              request->arguments, environment);
    if (request->way == BY_DESCRIPTOR)
        real.fexecve(request->directory, request->arguments, environment);
    else if (request->way == BY_DIRECTORY)
        real.execveat(request->directory, request->path, request->arguments, environment,
                      request->flags);
    else
        (request->way == BY_SEARCH ? real.execvpe : real.execve)(request->path, request->arguments,
                                                                 environment);
    return *program_errno();
}

__attribute__((noinline)) static enum obstacle find_obstacle(const struct request *request,
                                                             const char *name) {
    char search_path[PATH_MAX / 2];
    if (access(settings.library, R_OK) != 0)
        return OBSTACLE_NO_SHIM;
    if (request->way != BY_SEARCH)
        return executable_obstacle(request->way == BY_PATH ? AT_FDCWD : request->directory, name);
    bool has_path = peek_text((struct live_range){0}, search_path,
                              environment_find(program_environment(), "PATH"), sizeof search_path);
    return executable_obstacle_on_path(name, has_path ? search_path : NULL);
}

// A large copy is lost to the parent of a vfork, which is better than overrunning a small stack.
static int carry_out_changed(const struct request *request, size_t count, bool adds_shim) {
    char *on_stack[VARIABLES_ON_STACK];
    size_t size = (count + MOST_ADDED_VARIABLES) * sizeof(char *);
    char **copy = size <= sizeof on_stack ? on_stack
                                          : mmap(NULL, size, PROT_READ | PROT_WRITE,
                                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED)
        return E2BIG;
    (adds_shim ? environment_with_shim : environment_without_shim)(copy, request->environment,
                                                                   count);
    int error = carry_out(request, copy);
    if (copy != on_stack)
        munmap(copy, size);
    return error;
}

static int start(const struct request *request) {
    char name[NAME_BYTES] = "";
    peek_text((struct live_range){0}, name, request->path, sizeof name);
    struct environment_survey survey = environment_survey(request->environment);
    enum obstacle obstacle = find_obstacle(request, name);
    int error = E2BIG;
    if (!request->spawn)
        process_record_exec(true);
    if (!obstacle && !survey.starts_shim && !survey.is_wild &&
        (error = carry_out_changed(request, survey.count, true)) == E2BIG)
        obstacle = OBSTACLE_ENVIRONMENT;
    if (error == E2BIG) {
        struct incident untraced = {INCIDENT_UNTRACED, (int)obstacle, .program = name};
        bool is_noted = obstacle && incident_add(&settings.ring.destination, &untraced) == 0;
        if (obstacle_is_noisy(obstacle) && survey.loads_shim && !survey.is_wild)
            error = carry_out_changed(request, survey.count, false);
        if (error == E2BIG)
            error = carry_out(request, request->environment);
        if (error && is_noted)
            incident_remove(&settings.ring.destination, &untraced);
    }
    if (!request->spawn)
        process_record_exec(false);
    return request->spawn ? error : -1;
}

static int hooked_execve(const char *path, char *const *arguments, char *const *environment) {
    return start(&(struct request){BY_PATH, path, arguments, .environment = environment});
}

static int hooked_execvpe(const char *path, char *const *arguments, char *const *environment) {
    return start(&(struct request){BY_SEARCH, path, arguments, .environment = environment});
}

static int hooked_execv(const char *path, char *const *arguments) {
    return hooked_execve(path, arguments, program_environment());
}

static int hooked_execvp(const char *path, char *const *arguments) {
    return hooked_execvpe(path, arguments, program_environment());
}

static int hooked_execveat(int directory, const char *path, char *const *arguments,
                           char *const *environment, int flags) {
    return start(
        &(struct request){BY_DIRECTORY, path, arguments, environment, directory, .flags = flags});
}

static int hooked_fexecve(int file, char *const *arguments, char *const *environment) {
    // It refuses what execve would take for an empty environment.
    if (!environment)
        return real.fexecve(file, arguments, environment);
    return start(&(struct request){BY_DESCRIPTOR, "", arguments, environment, .directory = file});
}

static int start_listed(struct request request, const char *first, va_list rest,
                        bool has_environment) {
    va_list counted;
    size_t count = 1;
    va_copy(counted, rest);
    while (va_arg(counted, char *))
        count++;
    va_end(counted);
    char *arguments[count + 1];
    arguments[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    request.arguments = arguments;
    request.environment = has_environment ? va_arg(rest, char *const *) : program_environment();
    return start(&request);
}

#define LISTED_EXEC(name, way, has_environment)                                                    \
    static int hooked_##name(const char *path, const char *first, ...) {                           \
        va_list rest;                                                                              \
        va_start(rest, first);                                                                     \
        int result =                                                                               \
            start_listed((struct request){way, .path = path}, first, rest, has_environment);       \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }
LISTED_EXEC(execl, BY_PATH, false)
LISTED_EXEC(execle, BY_PATH, true)
LISTED_EXEC(execlp, BY_SEARCH, false)

#define SPAWN(name, way)                                                                           \
    static int hooked_##name(pid_t *pid, const char *path, const void *actions,                    \
                             const void *attributes, char *const *arguments,                       \
                             char *const *environment) {                                           \
        return start(&(struct request){way, path, arguments, environment, .spawn = real.name, pid, \
                                       actions, attributes});                                      \
    }
SPAWN(posix_spawn, BY_PATH)
SPAWN(posix_spawnp, BY_SEARCH)

// These two take the environment from a variable that all threads share, so it is left alone.
static void check_command(const char *command) {
    char name[NAME_BYTES];
    if (!peek_text((struct live_range){0}, name, command, sizeof name) ||
        environment_survey(program_environment()).starts_shim)
        return;
    // Only the program's name: an assignment before it may be a secret.
    const char *word = name + strspn(name, " \t\n");
    name[(size_t)(word - name) + strcspn(word, " \t\n;|&")] = '\0';
    incident_add(&settings.ring.destination,
                 &(struct incident){INCIDENT_UNTRACED, OBSTACLE_ENVIRONMENT,
                                    .program = strchr(word, '=') ? "sh" : word});
}

static int hooked_system(const char *command) {
    check_command(command);
    return real.system(command);
}

static FILE *hooked_popen(const char *command, const char *mode) {
    check_command(command);
    return real.popen(command, mode);
}

void hook_execs(const struct object *libc) {
#define HOOK(name) object_hook(libc, #name, hooked_##name, &real.name)
#define REPLACE(name) object_hook(libc, #name, hooked_##name, &(void *){NULL})
    HOOK(execve);
    HOOK(execvpe);
    HOOK(execveat);
    HOOK(fexecve);
    HOOK(posix_spawn);
    HOOK(posix_spawnp);
    HOOK(system);
    HOOK(popen);
    REPLACE(execv);
    REPLACE(execvp);
    REPLACE(execl);
    REPLACE(execle);
    REPLACE(execlp);
}
