// --inject and --limit-memory: failures that a developer asks for.
#pragma once

#include "shim/thread.h"

// Reads the settings, and says on stderr if one is wrong.
void simulation_configure(void);

// Whether some calls through this binding need the functions below.
bool simulation_concerns(const struct binding *binding);

// Before a call: may give it a binding that fails in place of the function.
void simulation_before(struct thread *thread, struct call_registers *call);

// After it, quietly, and before its results are recorded.
void simulation_after(const struct call_registers *call, int status);
// After they are.
void simulation_note(struct thread *thread, const struct call_registers *call);

// The size that a card of this size is made to seem.
uint64_t simulation_memory(uint64_t total);
