// A profiler in the program would list the marks of graphs among the kernels.
#pragma once

#include "shim/base/object.h"

void profiler_loaded(const struct object *object);
