// Who else holds a GPU's memory. NVML is loaded only when memory has run out.
#pragma once

#include "shim/intercept/thread.h"

// With a `device` of -1 (there was no room for a context), notes every device.
void nvml_note_processes(struct thread *thread, int device);
