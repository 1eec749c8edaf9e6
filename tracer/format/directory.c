#include "tracer/format/directory.h"

#include "tracer/format/format.h"
#include "tracer/format/liveness.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

const char *environment_value(char *const *environment, const char *name) {
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}

void run_identify(char *const *environment, char id[RUN_ID_BYTES]) {
    const char *named = environment_value(environment, "CUTRACE_JOB");
    const char *job = environment_value(environment, "PMIX_NAMESPACE");
    const char *step = environment_value(environment, "SLURM_STEP_ID");
    const char *tasks = environment_value(environment, "SLURM_STEP_NUM_TASKS");
    const char *slurm_job = environment_value(environment, "SLURM_JOB_ID");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (named && *named)
        snprintf(id, RUN_ID_BYTES, "job-%s", named);
    // Before Slurm's: in an allocation, mpirun starts only the other hosts' ranks in a step.
    else if (job)
        snprintf(id, RUN_ID_BYTES, "mpi-%s", job);
    // An interactive shell is a step of one task, and the runs started from it are separate.
    else if (step && slurm_job && tasks && strcmp(tasks, "1") != 0)
        snprintf(id, RUN_ID_BYTES, "slurm-%s.%s", slurm_job, step);
    else
        snprintf(id, RUN_ID_BYTES, "%d-%ld.%ld", getpid(), now.tv_sec, now.tv_nsec);
}

bool run_is_shared(const char *id) {
    return id[0] > '9';
}

static int make_directories(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, slash[1] ? 0777 : 0700); // If this mattered, the last one fails too.
        *slash = '/';
    }
    return mkdir(path, 0700) == 0 || errno == EEXIST ? 0 : errno;
}

unsigned long run_file_version(const char *text) {
    return strncmp(text, "cutrace ", strlen("cutrace ")) == 0
               ? strtoul(text + strlen("cutrace "), NULL, 10)
               : 0;
}

static int claim(struct destination *destination, const char *run_id) {
    char *path = destination->directory;
    enum { WAITS = 100, WAIT_US = 10000 };
    char name[PATH_MAX + sizeof RUN_FILE];
    char ours[RUN_FILE_BYTES];
    char theirs[sizeof ours];
    int error = make_directories(path);
    if (error)
        return error;
    snprintf(name, sizeof name, "%s/" RUN_FILE, path);
    name_tag(run_id, destination->tag);
    int length = snprintf(ours, sizeof ours, "cutrace %d %s" TAG_LINE "%s\n", TRACE_VERSION, run_id,
                          destination->tag);
    int file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file >= 0) {
        error = write(file, ours, (size_t)length) == length ? 0 : ENOSPC;
        close(file);
        return error;
    }
    if (errno != EEXIST)
        return errno;
    // Another rank may have made the file and not yet written it.
    for (int i = 0; !read_small_file(name, theirs, sizeof theirs) && i < WAITS; i++)
        usleep(WAIT_US);
    if (!run_file_version(theirs))
        return ENOTEMPTY;
    return strcmp(ours, theirs) == 0 ? 0 : EEXIST;
}

int directory_claim(const char *wanted, const char *program, const char *run_id,
                    struct destination *destination) {
    enum { NAME_ROOM = 256, ATTEMPTS = 1000, ROOM = sizeof destination->directory };
    char *path = destination->directory;
    size_t length = 0;
    if (!wanted || *wanted != '/') {
        if (!getcwd(path, ROOM))
            return errno;
        length = strlen(path);
    }
    if (length + (wanted ? strlen(wanted) : NAME_ROOM) + 2 >= ROOM)
        return ENAMETOOLONG;
    if (wanted) {
        snprintf(path + length, ROOM - length, "%s%s", length ? "/" : "", wanted);
        return claim(destination, run_id);
    }
    const char *slash = strrchr(program, '/');
    time_t now = time(NULL);
    struct tm local;
    char date[32];
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    length += (size_t)snprintf(path + length, ROOM - length, "/cutrace-%.100s-%s",
                               slash ? slash + 1 : program, date);
    int error = claim(destination, run_id);
    for (int i = 2; (error == EEXIST || error == ENOTEMPTY) && i < ATTEMPTS; i++) {
        snprintf(path + length, ROOM - length, "-%d", i);
        error = claim(destination, run_id);
    }
    return error;
}

const char *directory_problem(int error) {
    if (error == ENOTEMPTY)
        return "it has a file named " RUN_FILE " that is not cutrace's; choose another directory";
    return error == EEXIST ? "it holds the trace of another run" : strerror(error);
}
