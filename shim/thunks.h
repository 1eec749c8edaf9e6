// Sizes that the assembly and the C code agree on.
#pragma once

#define MAX_BINDINGS 16384
#define THUNK_BYTES 16
#define BINDING_BYTES 64
