// The pools' blocks that are in use, so that --capture and --check-numerics look at a tensor and
// not at its neighbours.
#pragma once

#include "shim/intercept/thread.h"

// For a call of a pool that succeeded.
void live_blocks_follow(const struct call_registers *call);
// The bytes from the address to the end of its block; or zero.
uint64_t live_blocks_room(uint64_t address);
