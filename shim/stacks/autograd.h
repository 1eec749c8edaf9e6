// PyTorch runs a backward pass in threads of its own, whose stacks have no line of the user's.
#pragma once

#include "shim/base/object.h"

// Hooks the engine, if this is its library.
void autograd_loaded(const struct object *object);
