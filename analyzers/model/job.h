// What is known only of all processes together.
#pragma once

#include "analyzers/model/communicators.h"

struct model;

// One process's side of a group of ranks.
struct member {
    const struct state *state;
    const struct communicator *communicator;
};

struct job {
    GHashTable *groups; // each an array of struct member, by its communicators' `group`
    bool has_gaps;      // calls of some process are missing
};

// After every process has been followed.
void job_gather(struct model *model);
