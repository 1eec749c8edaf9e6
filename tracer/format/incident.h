// A fact about a process that has no records to hold it. It is all in the name of an empty file,
// which the child of a vfork can make, and so can a process whose disk is full.
#pragma once

#include "tracer/format/names.h"

enum incident_kind {
    INCIDENT_UNTRACED,   // number: enum obstacle
    INCIDENT_UNRECORDED, // number: an errno
    INCIDENT_ENDED,      // number: a wait status, as its parent got it
};

// Without a pid it stands for every process of the program to which this happened.
struct incident {
    enum incident_kind kind;
    int number;
    pid_t pid;
    uint64_t pid_namespace, unix_ns;
    const char *program; // a path or a name
};

// Each returns zero or an errno: EEXIST if the trace has this incident already.
int incident_add(const struct destination *destination, const struct incident *incident);
int incident_remove(const struct destination *destination, const struct incident *incident);

// `program` then points into the name, and ends where INCIDENT_SUFFIX begins.
bool incident_parse(const char *name, struct incident *incident);
