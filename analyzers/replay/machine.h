// The child process of a replay: its libraries, and what stands for the plan's handles and buffers.
// It ends without freeing anything.
#pragma once

#include "analyzers/replay/execute.h"
#include "tracer/api/abi.h"

// The slots of the API description, as a call in this processor's convention takes them.
struct frame {
    ABI_REGISTERS, unused[4], stack[MAX_STACK_WORDS];
};

struct machine {
    const struct plan *plan;
    struct replay *replay; // shared with the parent
    uint64_t *buffers, *handles;
    uint64_t kernels, result; // the module of kernels/, and device memory for their answers
    uint64_t reference;       // where the float64 result lies, or zero
};

G_GNUC_PRINTF(2, 3) _Noreturn void give_up(const struct machine *machine, const char *format, ...);
void must(const struct machine *machine, const char *name, int status);

// Loads the library by its usual name and never by a path from the trace.
int call_function(const struct machine *machine, enum library_id library, unsigned major,
                  const char *symbol, const struct frame *frame);

#define DRIVER(machine, symbol, ...)                                                               \
    call_function(machine, API_DRIVER, 1, symbol, &(struct frame){.integers = {__VA_ARGS__}})
#define MUST(machine, symbol, ...) must(machine, symbol, DRIVER(machine, symbol, __VA_ARGS__))

// `shape` is the grid, the block and the bytes of shared memory.
int launch_kernel(const struct machine *machine, uint64_t kernel, const unsigned shape[7],
                  void **parameters);

uint64_t resolve(const struct machine *machine, struct value value);

// It has room for one more buffer than the plan has.
struct machine machine_new(const struct plan *plan, struct replay *replay);
void machine_start_gpu(const struct machine *machine);
// Returns the call's status.
int make_call(const struct machine *machine, const struct planned_call *planned);
