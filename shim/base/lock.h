// Guards rare work; no call takes it on its usual path.
#pragma once

#include <stdbool.h>

// Signals wait while it is held. Returns false, and is not taken, if this thread holds it already,
// and in the child of a vfork.
bool process_lock(void);
void process_unlock(void);

// At the start, and in the child of a fork.
void process_lock_reset(void);
