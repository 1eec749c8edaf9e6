// What the shim finds in the module that it loads, among the program's libraries, for --lttng.
#pragma once

#include "tracer/api/api.h"

#define LTTNG_MODULE "cutrace/lttng.so" // beside the shim
#define LTTNG_EMIT "cutrace_lttng_emit"

// `bytes` is a call's arguments, or its result and captures, as they were recorded.
typedef void lttng_emitter(const struct api *api, uint32_t function, bool is_exit,
                           const uint8_t *bytes, size_t size);
