// Each pool's adapter looks at the libraries that are loaded, and leaves alone a release that it
// does not know.
#pragma once

#include "shim/base/object.h"

void pytorch_pool_loaded(const struct object *object);
void cupy_pool_loaded(const struct object *object);
