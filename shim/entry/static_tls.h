// With an audit library, the loader sizes static TLS before it has seen the program's libraries.
// Those that need much of it (jemalloc, tcmalloc, ThreadSanitizer) would then fail to load, so the
// program is started again with the room that they would have had.
#pragma once

#include "shim/base/object.h"

void static_tls_configure(void);
// For each library that is loaded before the program runs.
void static_tls_loaded(const struct object *object);
