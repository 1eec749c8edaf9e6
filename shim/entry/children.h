// Hooks in the program's libc, for the programs that it starts.
#pragma once

#include "shim/base/object.h"

// exec.c: each is traced if it can be, and otherwise named in the trace.
void hook_execs(const struct object *libc);
// wait.c: how one ended is recorded, if it could not record that itself.
void hook_waits(const struct object *libc);
void hook_identity(const struct object *libc);
