// Chooses, among the calls before a cut, those that the state after it rests on.
#pragma once

#include "analyzers/compact/keys.h"

struct choice;

struct choice *choice_new(const struct process *process);
void choice_free(struct choice *choice);
// Each top-level call before the cut, in order.
void choice_follow(struct choice *choice, const struct call *call);
// Adds the keys of the calls to keep, and returns the tallies to go with them.
json_t *choice_finish(struct choice *choice, GHashTable *keys);

// Whether this call ends something that the kept calls before it have begun, so that without it
// a buffer would seem to have leaked, or a failure never to have been got past. `kept` is the state
// that those calls leave.
bool call_undoes(const struct state *kept, const struct call *call);
