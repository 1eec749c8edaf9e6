// A solver says in device memory whether it found an answer. Reading that would wait for the GPU,
// so the shim only looks at the copy that the program itself makes soon after.
#pragma once

#include "shim/intercept/thread.h"

// After a call that succeeded: a solver's, or any while the thread's `solver.calls_left` is not
// zero.
void solver_follow(struct thread *thread, const struct call_registers *call);
