// Chooses, among the calls before a cut, those that the state after it rests on.
#pragma once

#include "analyzers/model/keys.h"

struct retention;

struct retention *retention_new(const struct process *process);
void retention_free(struct retention *retention);
// Each top-level call before the cut, in order.
void retention_follow(struct retention *retention, const struct call *call);
// Adds the keys of the calls to keep, and returns what the state saves beside them.
json_t *retention_finish(struct retention *retention, GHashTable *keys);
