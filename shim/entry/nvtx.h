// NVTX is compiled into programs, and does nothing until a library named by NVTX_INJECTION64_PATH
// gives it functions. The shim gives it some that are recorded as calls.
#pragma once

#include "shim/base/object.h"

// If this is the program's own copy of the shim, has NVTX reach the copy that records.
void nvtx_loaded(const struct object *object);
