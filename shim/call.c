// What happens before and after each intercepted call. This is the hot path.

#include "shim/evidence.h"
#include "shim/hooks.h"
#include "shim/process.h"
#include "shim/stack.h"
#include "shim/thread.h"
#include "tracer/record/clock.h"

#include <unwind.h>

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

_Static_assert(offsetof(struct call_registers, stack) == 176, "the thunks and abi.py rely on it");

enum { STEP_ASIDE = -1 };

// The thunks call these.
long call_enter(struct call_registers *call);
void call_leave(struct call_registers *call);
_Unwind_Reason_Code call_unwound(int version, _Unwind_Action actions);

// A call's stack is that of the program: where the outermost call was made.
static uint64_t stack_if_wanted(struct thread *thread, unsigned flags) {
    if (!(flags & (FUNCTION_STACK | FUNCTION_CALL_SITE)) || thread->outermost_has_stack)
        return 0;
    thread->outermost_has_stack = true;
    return stack_record(&thread->calls[0]->return_address,
                        flags & FUNCTION_STACK ? STACK_WHOLE : STACK_CALL_SITE);
}

// Records the innermost call's entry, after those of the calls around it that were so far only
// counted.
static inline void record_open_calls(struct thread *thread, uint64_t stack) {
    uint64_t now = clock_ticks();
    while (thread->stream.depth < thread->depth) {
        const struct call_registers *call = thread->calls[thread->stream.depth];
        record_enter(&thread->stream, &call->binding->signature, call, now, stack);
        stack = 0;
    }
}

static void abandon_calls(struct thread *thread, uint32_t depth) {
    thread->depth = depth;
    if (thread->stream.depth > depth)
        thread->stream.depth = depth;
}

__attribute__((noinline)) static long enter_undescribed(const struct thread *thread,
                                                        struct binding *binding) {
    // Libraries have private entry points for each other; those are not the program's calls.
    if (!binding->was_called && thread->depth == 0) {
        binding->was_called = true;
        CATALOG(EVENT_UNRECORDED, NUMBERS(binding->object->library), TEXTS(binding->name));
    }
    return STEP_ASIDE;
}

// Returns how many words of stack arguments to pass on, or STEP_ASIDE.
long call_enter(struct call_registers *call) {
    struct thread *thread = current_thread;
    if (UNLIKELY(!thread) && !(thread = thread_attach()))
        return STEP_ASIDE;
    struct binding *binding = call->binding;
    uint32_t depth = thread->depth;
    // Calls that longjmp left lie at or below this one on the stack.
    while (depth && UNLIKELY(thread->calls[depth - 1] <= call))
        abandon_calls(thread, --depth);
    if (UNLIKELY(!binding->is_described))
        return enter_undescribed(thread, binding);
    bool is_recorded;
    if (depth == 0) {
        thread->outermost_has_stack = false;
        is_recorded = !(binding->flags & FUNCTION_QUERY);
    } else {
        // cuDNN's front library passes each call on to a function of the same name.
        if (UNLIKELY(depth == MAX_DEPTH || thread->callees[depth - 1] == binding->signature.index))
            return STEP_ASIDE;
        is_recorded = binding->flags & FUNCTION_INNER;
    }
    thread->calls[depth] = call;
    thread->callees[depth] = binding->signature.index;
    thread->depth = depth + 1;
    if (is_recorded || records_all_calls)
        record_open_calls(thread, stack_if_wanted(thread, binding->flags));
    return binding->stack_words;
}

static inline void finish(struct thread *thread, struct call_registers *call, bool succeeded) {
    const struct signature *signature = &call->binding->signature;
    if (thread->stream.depth == thread->depth)
        record_leave(&thread->stream, signature, call, clock_ticks(), succeeded, &thread->readable);
    else
        thread->stream.slot->counted[signature->index]++;
    thread->depth--;
}

__attribute__((noinline)) static void leave_with_care(struct thread *thread,
                                                      struct call_registers *call, int status) {
    if (status) {
        readable_forget(&thread->readable);
        if (thread->stream.depth < thread->depth)
            record_open_calls(thread, 0);
    }
    finish(thread, call, status == 0);
    thread_begin_quiet();
    hooks_after_call(thread, call, status);
    if (status)
        evidence_gather(thread, call, status);
    thread_end_quiet(thread);
}

void call_leave(struct call_registers *call) {
    struct thread *thread = current_thread;
    if (UNLIKELY(!thread || !thread->depth || thread->calls[thread->depth - 1] != call)) {
        // A call inside this one was left by longjmp, or this is now the child of a fork.
        uint32_t depth = thread ? thread->depth : 0;
        while (depth && thread->calls[depth - 1] != call)
            depth--;
        if (!depth)
            return;
        abandon_calls(thread, depth);
    }
    const struct binding *binding = call->binding;
    int status = binding->returns_status ? (int)call->result[0] : 0;
    if (UNLIKELY(status || !binding->is_plain))
        leave_with_care(thread, call, status);
    else
        finish(thread, call, true);
}

// The thunks' personality routine: an exception is passing through the innermost call.
_Unwind_Reason_Code call_unwound(int version, _Unwind_Action actions) {
    (void)version;
    struct thread *thread = current_thread;
    if (actions & _UA_CLEANUP_PHASE && thread && thread->depth)
        abandon_calls(thread, thread->depth - 1);
    return _URC_CONTINUE_UNWIND;
}
