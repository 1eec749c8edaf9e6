// Records where a program crashed, if it has no handler of its own. It then dies as it would have.
#pragma once

#include "shim/base/object.h"

// Hides the handler from the program's questions.
void hook_signals(const struct object *libc);
void crash_watch(void);
