// --lttng: passes each record on to the provider module, which is loaded at the first call.
#pragma once

#include "shim/thread.h"

// The thread's latest record is this function's entry, or its exit.
void lttng_emit(struct thread *thread, const uint8_t *record, uint32_t function);
