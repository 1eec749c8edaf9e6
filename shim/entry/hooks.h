// What some calls need after they return, beyond their records.
#pragma once

#include "shim/intercept/thread.h"

// Runs quietly. Marks the binding as plain once it has nothing more to do for it.
void hooks_after_call(struct thread *thread, struct call_registers *call, int status);
