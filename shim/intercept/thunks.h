// Sizes and offsets that the assembly and the C code agree on. call.c asserts them.
#pragma once

#define MAX_BINDINGS 16384
#define THUNK_BYTES 16
#define LONG_THUNKS 24 // for the first bindings
#define LONG_THUNK_BYTES 384

#define BINDING_BYTES 64
#define BINDING_INDEX 32
#define BINDING_SHORTCUTS 40

// The bits of a binding's `shortcuts`.
#define SHORTCUT_DESCRIBED 1
#define SHORTCUT_NO_FLOATS 2   // no argument is in a vector register
#define SHORTCUT_COUNT_OUTER 4 // an outermost call that succeeds needs only to be counted
#define SHORTCUT_COUNT_INNER 8 // and so does one inside another

#define THREAD_DEPTH 0
#define THREAD_COUNTED 8
#define THREAD_BUSY 16
#define THREAD_OPEN 24
#define THREAD_MAX_DEPTH 32

#define OPEN_CALL_SHIFT 4
#define OPEN_CALL_FUNCTION 8
#define OPEN_CALL_IS_RECORDED 10
