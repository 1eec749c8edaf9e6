// What is gathered when a call fails, where time matters little.
#pragma once

#include "shim/intercept/thread.h"

// Runs quietly, after the call's leave record.
void evidence_gather(struct thread *thread, struct call_registers *call, int status);
