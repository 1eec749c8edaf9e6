// The calls that made each handle what it is, so that one call can be set up again without the
// rest.
#pragma once

#include "tracer/read/call.h"

// A handle that a step uses or makes. Addresses are reused, so each life has its own number.
struct handle_use {
    uint64_t handle;
    unsigned life;
    GPtrArray *steps; // what the handle had been through by then
};

struct step {
    const struct call *call;
    GArray *uses; // of struct handle_use
};

struct histories;

struct histories *histories_new(void);
void histories_free(struct histories *histories);

// Follows a top-level call of the process.
void histories_follow(struct histories *histories, const struct call *call);

// The call and all that it depends on, in order. The steps last as long as the array.
GPtrArray *histories_slice(const struct histories *histories, const struct call *call);

// Zero if the step's handle was never made by a recorded call, or had been destroyed.
unsigned step_life(const struct step *step, uint64_t handle);

// Replays use the default stream for all.
bool is_stream_type(const struct api *api, const struct api_type *type);

// Whether it changes the first handle that it is given; and which attribute of it, or zero.
bool call_is_setting(const struct call *call);
uint64_t setting_attribute(const struct call *call);
