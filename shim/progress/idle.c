#include "shim/progress/idle.h"

#include "shim/base/catalog.h"
#include "shim/base/spin.h"
#include "shim/stacks/python.h"
#include "shim/stacks/stack.h"
#include "tracer/write/clock.h"

#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

// It looks each time that the wait has doubled, between these two.
#define SHORTEST_WAIT_NS UINT64_C(2000000000)
#define LONGEST_WAIT_NS UINT64_C(60000000000)

static struct {
    const char *main_state;
    uint64_t since_ns, due_ns, stack;
} idle;

void idle_meet_thread(void) {
    if (python_layout && !__atomic_load_n(&idle.main_state, __ATOMIC_RELAXED) &&
        syscall(SYS_gettid) == getpid())
        __atomic_store_n(&idle.main_state, python_thread_state(), __ATOMIC_RELAXED);
}

void idle_end(void) {
    idle.since_ns = idle.stack = 0;
}

static bool has_nccl(void) {
    for (const struct object *object = objects; object < objects + object_count; object++)
        if (object->is_gpu_library && object->library == API_NCCL)
            return true;
    return false;
}

static void record_stack(const char *state) {
    enum { MOST_TRIES = 64 };
    struct python_frame frames[MAX_PYTHON_FRAMES];
    size_t count = 0;
    // A thread that is busy tears most walks.
    for (int i = 0; !count && i < MOST_TRIES; i++)
        count = python_frames_of(state, frames);
    uint64_t stack = count ? stack_record_frames(frames, count, NULL, 0) : 0;
    if (stack != idle.stack)
        CATALOG(event_idle, .stack = stack);
    idle.stack = stack;
}

bool idle_look(void) {
    const char *state = __atomic_load_n(&idle.main_state, __ATOMIC_RELAXED);
    if (!state || !has_nccl() || !spin_try(&python_loading))
        return false;
    uint64_t now = clock_monotonic_ns();
    bool is_running = python_layout && python_is_running();
    if (!idle.since_ns) {
        idle.since_ns = now;
        idle.due_ns = now + SHORTEST_WAIT_NS;
    } else if (is_running && now >= idle.due_ns) {
        record_stack(state);
        idle.due_ns = now + MIN(now - idle.since_ns, LONGEST_WAIT_NS);
    }
    spin_unlock(&python_loading);
    return is_running;
}

void idle_forget(void) {
    memset(&idle, 0, sizeof idle);
    spin_unlock(&python_loading);
}
