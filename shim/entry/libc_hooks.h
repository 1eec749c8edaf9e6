// The functions of the program's C library that the shim must see.
#pragma once

#include "shim/base/object.h"

// For each library of the program's.
void hook_libc(const struct object *object);
// For fork and exit. Call it once the library is initialised.
void register_with_libc(void);
