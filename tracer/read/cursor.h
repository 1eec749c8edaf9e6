// Reads the top-level calls of some streams, merged by time.
#pragma once

#include "tracer/read/call.h"

enum call_order { ORDER_OF_ENTRY, ORDER_OF_EFFECT };

struct cursor;

// `streams` are the trace's, or one process's `call_streams`.
struct cursor *cursor_new(const GPtrArray *streams, enum call_order order);
// The next call, valid until the one after it is read; or NULL.
const struct call *cursor_next(struct cursor *cursor);
void cursor_free(struct cursor *cursor);
