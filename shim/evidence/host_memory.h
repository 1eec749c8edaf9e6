// Evidence about the host's memory.
#pragma once

#include "shim/intercept/thread.h"

// "Out of memory" can mean address space, or memory to pin.
void host_memory_note_limits(struct thread *thread);

// Which addresses are ordinary host memory, so that a pointer can be shown to be one.
void host_memory_note_ranges(struct thread *thread);
