// What a launch was of: the kernel's name, its parameters and, if it failed, its limits.
#pragma once

#include "shim/intercept/thread.h"

void kernel_note_launch(struct thread *thread, const struct call_registers *call, int status);

// Returns the index in the driver's tables of functions that take this handle, or -1.
int kernel_identify(void *kernel, const char **name);

// Or NULL. The catalog has it from now on.
const char *kernel_name(void *kernel);

// They show in the driver's log file, and count as errors under compute-sanitizer.
bool failed_queries_are_seen(void);

// Code was unloaded, so a known handle may come to mean another kernel.
void kernels_forget(void);
