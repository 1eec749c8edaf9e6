// Which calls made each handle, descriptor and graph what it now is.
#pragma once

#include "analyzers/compact/keys.h"

struct lives;

struct lives *lives_new(void);
void lives_free(struct lives *lives);
// After the state has followed the top-level call.
void lives_follow(struct lives *lives, const struct state *state, const struct call *call);
// Adds the calls behind the handles that this call is given; behind all that exist.
void lives_add_used(const struct lives *lives, const struct call *call, GHashTable *keys);
void lives_add_all(const struct lives *lives, GHashTable *keys);
