#include "shim/evidence/solver.h"

#include "shim/evidence/driver.h"
#include "tracer/write/event.h"

enum { MOST_CALLS = 200, MEMORY_TYPE = 2, IS_MANAGED = 8, ON_DEVICE = 2 };

// To read managed memory would move its page.
static bool is_on_host(uint64_t address) {
    unsigned type = 0;
    unsigned is_managed = 0;
    return !driver.pointer_attributes ||
           (driver.pointer_attributes(2, (int[]){MEMORY_TYPE, IS_MANAGED},
                                      (void *[]){&type, &is_managed}, address) == 0 &&
            type != ON_DEVICE && !is_managed);
}

static void read_copy(struct thread *thread) {
    int info = 0;
    if (is_on_host((uintptr_t)thread->solver.copy) &&
        peek(&info, thread->solver.copy, sizeof info) && info > 0)
        NOTE(&thread->track, note_solver_info, .address = thread->solver.info, .info = info);
    thread->solver.calls_left = 0;
}

void solver_follow(struct thread *thread, const struct call_registers *call) {
    enum api_hook hook = binding_hook(call->binding);

    if (thread->depth)
        return;
    if (hook == HOOK_SOLVE) {
        thread->solver = (struct solver){MOST_CALLS, .info = (uintptr_t)hook_argument(call, 0)};
        return;
    }
    thread->solver.calls_left--;
    if ((hook == HOOK_COPY || hook == HOOK_QUEUE_COPY) &&
        (uintptr_t)hook_argument(call, 1) == thread->solver.info) {
        thread->solver.copy = hook_argument(call, 0);
        thread->solver.stream = pointer_argument(call, call->binding->signature.param_count - 1U);
        if (hook == HOOK_COPY)
            read_copy(thread);
    } else if (thread->solver.copy &&
               (hook == HOOK_WAIT_FOR_ALL ||
                (hook == HOOK_WAIT && hook_argument(call, 0) == thread->solver.stream))) {
        read_copy(thread);
    }
}
