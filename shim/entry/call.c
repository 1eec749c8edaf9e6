// What happens before and after each intercepted call. This is the hot path.

#include "shim/base/catalog.h"

#include "shim/base/settings.h"
#include "shim/entry/hooks.h"
#include "shim/entry/libc_hooks.h"
#include "shim/evidence/evidence.h"
#include "shim/evidence/kernel.h"
#include "shim/intercept/mode.h"

#include "shim/intercept/thread.h"
#include "shim/progress/progress.h"
#include "shim/stacks/stack.h"
#include "tracer/api/status.h"
#include "tracer/write/clock.h"

#include <unwind.h>

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define ASSERT_OFFSET(type, field, offset)                                                         \
    _Static_assert(offsetof(struct type, field) == (offset), "the thunks rely on it")
ASSERT_OFFSET(call_registers, stack, STACK_SLOT);
ASSERT_OFFSET(binding, signature.index, BINDING_INDEX);
ASSERT_OFFSET(binding, shortcuts, BINDING_SHORTCUTS);
ASSERT_OFFSET(thread, depth, THREAD_DEPTH);
ASSERT_OFFSET(thread, counted, THREAD_COUNTED);
ASSERT_OFFSET(thread, busy, THREAD_BUSY);
ASSERT_OFFSET(thread, open, THREAD_OPEN);
ASSERT_OFFSET(open_call, function, OPEN_CALL_FUNCTION);
ASSERT_OFFSET(open_call, is_recorded, OPEN_CALL_IS_RECORDED);
_Static_assert(sizeof(struct open_call) == 1 << OPEN_CALL_SHIFT, "the thunks rely on it");
_Static_assert(THREAD_MAX_DEPTH == MAX_DEPTH, "the thunks rely on it");

enum { STEP_ASIDE = -1 };

// The thunks call these.
__attribute__((used, hot)) long call_enter(struct call_registers *call);
__attribute__((used, hot)) void call_leave(struct call_registers *call);
__attribute__((used)) _Unwind_Reason_Code call_unwound(int version, _Unwind_Action actions);

// A call's stack is that of the program: where the outermost call was made.
static uint64_t stack_if_wanted(struct thread *thread, unsigned flags) {
    if (thread->track.depth == 0)
        thread->stack = 0;
    if (!(flags & (FUNCTION_STACK | FUNCTION_CALL_SITE)) || thread->stack)
        return 0;
    return thread->stack = stack_record(&thread->open[0].call->return_address,
                                        flags & FUNCTION_STACK ? STACK_WHOLE : STACK_CALL_SITE);
}

__attribute__((always_inline)) static inline void record_entry(struct thread *thread,
                                                               const struct call_registers *call,
                                                               uint64_t now, uint64_t stack) {
    const struct signature *signature = &call->binding->signature;
    const uint8_t *record = record_enter(&thread->track, signature, call, now, stack);
    if (UNLIKELY(record_listener))
        record_listener(thread, record, signature->index);
}

// Records the entries of the open calls that were so far only counted.
__attribute__((noinline)) static void record_counted_calls(struct thread *thread, uint64_t now,
                                                           uint64_t stack) {
    for (; thread->track.depth < thread->depth; stack = 0) {
        struct open_call *open = &thread->open[thread->track.depth];
        open->is_recorded = true;
        record_entry(thread, open->call, now, stack);
        thread->counted[open->function]--;
    }
}

static void abandon_calls(struct thread *thread, uint32_t depth) {
    thread->depth = depth;
    track_abandon_calls(&thread->track, depth);
}

__attribute__((noinline)) static long enter_undescribed(const struct thread *thread,
                                                        struct binding *binding) {
    // Libraries have private entry points for each other; those are not the program's calls.
    if (!binding->was_called && thread->depth == 0) {
        binding->was_called = true;
        CATALOG(event_unrecorded, .library = binding->object->library,
                .function = binding_name(binding));
    }
    return STEP_ASIDE;
}

// The spare words for a release that is not described may reach past the end of the stack.
static inline long words_to_pass(const struct call_registers *call, size_t words) {
    size_t size = words * sizeof *call->stack;
    if (is_live(live_stack(call), call->stack, size) || peek_probe(call->stack, size))
        return (long)words;
    return (long)(-(uintptr_t)call->stack % PEEK_PAGE_BYTES / sizeof *call->stack);
}

__attribute__((noinline)) static void tell_modes(struct thread *thread,
                                                 struct call_registers *call) {
    FOR_EACH_MODE (mode, before) {
        if (mode->concerns(call->binding))
            mode->before(thread, call);
    }
}

static inline long enter(struct thread *thread, struct call_registers *call) {
    struct binding *binding = call->binding;
    uint32_t depth = thread->depth;
    // Calls that longjmp left lie at or below this one on the stack.
    while (depth && UNLIKELY(thread->open[depth - 1].call <= call))
        abandon_calls(thread, --depth);
    if (UNLIKELY(!binding_is_described(binding)))
        return enter_undescribed(thread, binding);
    if (UNLIKELY(depth == MAX_DEPTH))
        return STEP_ASIDE;
    bool is_recorded = depth ? binding->flags & FUNCTION_INNER : !(binding->flags & FUNCTION_QUERY);
    if (UNLIKELY(binding->has_a_mode))
        tell_modes(thread, call);
    is_recorded |= settings.records_all_calls;
    bool is_direct = is_recorded && thread->track.depth == depth;
    thread->open[depth] = (struct open_call){call, binding->signature.index, is_direct};
    thread->depth = depth + 1;
    if (!is_direct)
        thread->counted[binding->signature.index]++;
    uint64_t stack = is_recorded ? stack_if_wanted(thread, binding->flags) : 0;
    if (is_direct)
        record_entry(thread, call, clock_ticks(), stack);
    else if (is_recorded)
        record_counted_calls(thread, clock_ticks(), stack);
    return UNLIKELY(binding->stack_words) ? words_to_pass(call, binding->stack_words) : 0;
}

static inline void set_busy(struct thread *thread, struct call_registers *call) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->busy = call;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline void end_work(struct thread *thread) {
    set_busy(thread, NULL);
    if (UNLIKELY(thread->is_borrowed) && !thread->depth)
        thread_release(thread);
}

// A constructor can make a call before main.
__attribute__((noinline)) static struct thread *attach(void) {
    if (!thread_is_quiet())
        register_with_libc();
    return thread_attach();
}

// Returns how many words of stack arguments to pass on, or STEP_ASIDE.
long call_enter(struct call_registers *call) {
    struct thread *thread = current_thread;
    // If it is busy, a signal's handler has interrupted the writing of a record.
    if (UNLIKELY(!thread || thread->busy > call) && !(thread = attach()))
        return STEP_ASIDE;
    set_busy(thread, call);
    long words = enter(thread, call);
    end_work(thread);
    return words;
}

__attribute__((always_inline)) static inline void
finish(struct thread *thread, struct call_registers *call, bool succeeded) {
    const struct signature *signature = &call->binding->signature;
    if (thread->track.depth == thread->depth) {
        const uint8_t *record =
            record_leave(&thread->track, signature, call, clock_ticks(), succeeded);
        if (UNLIKELY(record_listener))
            record_listener(thread, record, signature->index);
    }
    thread->depth--;
}

__attribute__((noinline)) static void leave_with_care(struct thread *thread,
                                                      struct call_registers *call, int status) {
    if (call->binding->returns_count)
        status = status_of_count((int64_t)call->result[0]);

    if (status && thread->track.depth < thread->depth)
        record_counted_calls(thread, clock_ticks(), stack_if_wanted(thread, 0));
    thread_begin_quiet();
    thread->was_recorded = thread->track.depth == thread->depth;
    FOR_EACH_MODE (mode, returned)
        status = mode->returned(thread, call, status);
    bool has_failed =
        status && !status_is_routine(signature_function(&call->binding->signature), status);

    // A call that is still in progress has written its outputs.
    finish(thread, call,
           status == 0 || status == api_library(call->binding->object->library)->in_progress);

    track_count_failure(&thread->track, has_failed);

    hooks_after_call(thread, call, status);
    if (status)
        evidence_gather(thread, call, status);
    FOR_EACH_MODE (mode, after)
        mode->after(thread, call, status);
    thread_end_quiet(thread);
}

static inline void leave(struct thread *thread, struct call_registers *call) {
    if (UNLIKELY(!thread->depth || thread->open[thread->depth - 1].call != call)) {
        // A call inside this one was left by longjmp, or this is now the child of a fork.
        uint32_t depth = thread->depth;
        while (depth && thread->open[depth - 1].call != call)
            depth--;
        if (!depth)
            return;
        abandon_calls(thread, depth);
    }
    const struct binding *binding = call->binding;
    int status = binding->returns_status ? (int)call->result[0] : 0;
    if (UNLIKELY(status || !binding->is_plain || thread->solver.calls_left)) {
        leave_with_care(thread, call, status);
        return;
    }
    if (binding->is_launch)
        progress_mark_launch(thread, call);
    finish(thread, call, true);

    if (binding->is_launch)
        kernel_note_launch(thread, call, 0);
}

void call_leave(struct call_registers *call) {
    struct thread *thread = current_thread;
    if (UNLIKELY(!thread))
        return;
    set_busy(thread, call);
    leave(thread, call);
    end_work(thread);
}

// The thunks' personality routine: an exception is passing through the innermost call.
_Unwind_Reason_Code call_unwound(int version, _Unwind_Action actions) {
    (void)version;
    struct thread *thread = current_thread;
    if (actions & _UA_CLEANUP_PHASE && thread && thread->depth) {
        abandon_calls(thread, thread->depth - 1);
        end_work(thread);
    }
    return _URC_CONTINUE_UNWIND;
}
