// Follows how far the GPU has got on each stream, so that a fault or a hang has a kernel's name.
#pragma once

#include "shim/intercept/thread.h"

void progress_configure(void);

// After a launch has succeeded, and before its end is recorded.
void progress_mark_launch(struct thread *thread, const struct call_registers *call);

// Around whatever may unload the driver.
void progress_pause(void);
void progress_resume(void);

void progress_after_fork(void);
