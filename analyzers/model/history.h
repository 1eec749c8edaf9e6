// The calls that made each handle, descriptor and graph what it is. A replay makes them again, and
// --max-size keeps them.
#pragma once

#include "analyzers/model/objects.h"

enum history_use {
    HISTORY_NONE,
    HISTORY_OF_KEYS,  // for --max-size
    HISTORY_OF_CALLS, // for a replay
};

struct state;

// A handle that a call uses or makes. Addresses are reused, so each life has its own number.
struct handle_use {
    uint64_t handle;
    unsigned life;
    struct history *past; // what it had been through by then; or NULL
};

// One call in a history.
struct act {
    uint64_t key;
    const struct call *call; // with HISTORY_OF_CALLS
    unsigned use_count;
    struct handle_use uses[];
};

struct histories {
    enum history_use use;
    GHashTable *latest;       // the object that last had each handle, of whatever kind
    struct history *captured; // the calls of the graph captures that are under way; or NULL
    unsigned lives;
};

void history_release(struct history *history);

// The call and all that must be made before it, in order, as struct act.
GPtrArray *history_slice(const struct state *state, const struct call *call);
// Zero if the handle was not made by a call that can be repeated, or had been destroyed.
unsigned act_life(const struct act *act, uint64_t handle);

// Adds the calls of these histories and of all that they rest on.
void histories_keep(GPtrArray *histories, GHashTable *keys);
// Likewise for the handles that the call is given.
void history_keep_used(const struct state *state, const struct call *call, GHashTable *keys);

// Replays use the default stream for all.
bool is_stream_type(const struct api *api, const struct api_type *type);
