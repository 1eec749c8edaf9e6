#include "tracer/format/incident.h"

#include "tracer/format/format.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// HOST-PID-TAG+KIND+NUMBER+PID+NAMESPACE+TIME+PROGRAM.incident
static int change(const struct destination *destination, const struct incident *incident,
                  bool adds) {
    char name[NAME_MAX + 1];
    const char *slash = strrchr(incident->program, '/');
    size_t length = name_of_process(name, incident->pid, destination->tag);
    snprintf(name + length, sizeof name - length,
             "+%d+%d+%d+%" PRIu64 "+%" PRIu64 "+%.64s" INCIDENT_SUFFIX, incident->kind,
             incident->number, incident->pid, incident->pid_namespace, incident->unix_ns,
             slash ? slash + 1 : incident->program);
    long directory = syscall(SYS_openat, AT_FDCWD, destination->directory, O_PATH | O_CLOEXEC);
    if (directory < 0)
        return errno;
    long result = adds ? syscall(SYS_openat, directory, name, O_CREAT | O_EXCL | O_CLOEXEC, 0600)
                       : syscall(SYS_unlinkat, directory, name, 0);
    int error = result < 0 ? errno : 0;
    if (adds && result >= 0)
        syscall(SYS_close, result);
    syscall(SYS_close, directory);
    return error;
}

int incident_add(const struct destination *destination, const struct incident *incident) {
    return change(destination, incident, true);
}

int incident_remove(const struct destination *destination, const struct incident *incident) {
    return change(destination, incident, false);
}

bool incident_parse(const char *name, struct incident *incident) {
    enum { KIND, NUMBER, PID, NAMESPACE, TIME, COUNT };
    uint64_t fields[COUNT];
    char *at = strchr(name, '+');
    for (size_t i = 0; i < COUNT; i++) {
        if (!at || *at != '+')
            return false;
        fields[i] = strtoull(at + 1, &at, 10);
    }
    *incident = (struct incident){(enum incident_kind)fields[KIND],
                                  (int)fields[NUMBER],
                                  (pid_t)fields[PID],
                                  fields[NAMESPACE],
                                  fields[TIME],
                                  at + 1};
    return *at == '+' && fields[KIND] <= INCIDENT_ENDED;
}
