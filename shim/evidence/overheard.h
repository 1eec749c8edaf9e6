// What libraries print about a call that they reject. Their loggers stay off, since those write to
// the program's stdout even when they have a callback.
#pragma once

#include "shim/intercept/thread.h"

// After the library's first call.
void overhear_library(const struct object *object);
// Notes what was said during the call that has just failed.
void overheard_note(struct thread *thread);
