// Reads the top-level calls of some tracks, merged by time.
#pragma once

#include "tracer/read/call.h"

enum call_order { ORDER_OF_ENTRY, ORDER_OF_EFFECT };

struct cursor;

// `tracks` are the trace's, or one process's `call_tracks`.
struct cursor *cursor_new(const GPtrArray *tracks, enum call_order order);
// The next call, valid until the one after it is read; or NULL.
const struct call *cursor_next(struct cursor *cursor);
void cursor_free(struct cursor *cursor);
