// What the shim keeps for each thread that calls a GPU library.
#pragma once

#include "shim/intercept/binding.h"

// What the thunks save. The API description's slots are offsets into this.
struct call_registers {
    ABI_REGISTERS;
    uint64_t extra; // how many vector registers are used; on AArch64, where a large result goes
    struct binding *binding;
    uint64_t frame_pointer;
    uintptr_t return_address;
    uint64_t stack[];
};

static inline void *pointer_argument(const struct call_registers *call, unsigned param) {
    return (void *)argument_word(&call->binding->signature, call, param);
}

// One of those that the function's hook names.
static inline void *hook_argument(const struct call_registers *call, unsigned index) {
    return pointer_argument(call,
                            signature_function(&call->binding->signature)->hook_params[index]);
}

enum {
    ERROR_TEXT_BYTES = 8192,
    OVERHEARD_BYTES = 512,
    SCRATCH_WORDS = 4096,
    RECENT_STACKS = 512,
    RECENT_KERNELS = 256,
    RECENT_QUEUES = 64,
    MAX_MODES = 5,
};

struct thread {
    // Calls under way, outermost first. The first `track.depth` of them have been recorded.
    uint32_t depth;

    bool was_recorded;           // the call that has just left by the long path
    bool is_borrowed;            // for one call and those inside it
    uint64_t *counted;           // the track's
    struct call_registers *busy; // the call that the shim is working on, if a signal comes now
    struct open_call {
        struct call_registers *call;
        uint16_t function;
        bool is_recorded; // or else it has been counted
    } open[MAX_DEPTH];
    uint64_t stack; // of the outermost call, if it has been recorded
    struct solver {
        uint32_t calls_left; // in which the program may yet copy the last solver's `info`
        uint64_t info;
        void *copy, *stream;
    } solver;
    struct track_writer track;
    // The process's tables of these are large, and so are cold.
    uint64_t recent_stacks[RECENT_STACKS];
    struct {
        uint64_t key, layout;
    } recent_kernels[RECENT_KERNELS];
    struct queue *recent_queues[RECENT_QUEUES];
    void *mode_states[MAX_MODES];
    uint64_t memory_noted_ns;

    struct thread *interrupted; // by the signal whose handler has borrowed this one; or NULL
    struct thread *next_idle;
    char held_error_text[ERROR_TEXT_BYTES];
    struct {
        uint64_t calls; // that the track had recorded then
        char text[OVERHEARD_BYTES];
    } overheard;

    uint64_t scratch[SCRATCH_WORDS]; // keeps large buffers off the program's stack
};

// NULL before the thread's first call, and while it is quiet.
extern THREAD_LOCAL struct thread *current_thread;

// Returns a state for the calling thread, or NULL if this call is not to be recorded. A signal's
// handler only borrows one, and so does a thread that --max-size has no more room for.
struct thread *thread_attach(void);
// Also gives back a borrowed one.
void thread_release(void *state);
void thread_after_fork(void);
bool thread_any_has_called(void);

// Between these the thread works for the shim: nothing is recorded, and errno is kept.
void thread_begin_quiet(void);
void thread_end_quiet(struct thread *thread);
bool thread_is_quiet(void);
