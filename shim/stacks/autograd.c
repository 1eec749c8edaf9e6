#include "shim/stacks/autograd.h"

#include "shim/base/cache.h"
#include "shim/intercept/thread.h"
#include "shim/stacks/python.h"
#include "shim/stacks/stack.h"

#define ENGINE "_ZN5torch8autograd6Engine"

static struct {
    void (*compute_dependencies)(void *engine, void *root, void *task, uint64_t least_number);
    void (*evaluate_function)(void *engine, void *const *task, void *const *node, void *inputs,
                              void *queue);
} real;

static struct cache callers; // the stack that began each task
static THREAD_LOCAL bool calls_backward;

// It runs in the thread that called backward(), before any node does.
__attribute__((noinline)) static void note_caller(const void *task) {
    struct python_frame frames[MAX_PYTHON_FRAMES];
    // A checkpoint calls it again from inside a node.
    calls_backward |= !stack_origin.task;
    cache_remove(&callers, (uintptr_t)task);
    // A program that has no use for a GPU leaves no records.
    if (thread_any_has_called())
        cache_put(&callers, (uintptr_t)task,
                  stack_record_frames(frames, python_frames(frames), NULL, 0));
}

// It holds until the thread's next node. The thread that called backward() has its own frames.
__attribute__((noinline)) static void note_node(const void *task, void *const *node) {
    if (calls_backward)
        return;
    stack_origin.task = *node;
    if (!cache_find(&callers, (uintptr_t)task, &stack_origin.parent))
        stack_origin.parent = 0;
}

// These two must end in a jump: an older unwinder cannot take an exception through the shim.
static void compute_dependencies(void *engine, void *root, void *task, uint64_t least_number) {
    note_caller(task);
    real.compute_dependencies(engine, root, task, least_number);
}

static void evaluate_function(void *engine, void *const *task, void *const *node, void *inputs,
                              void *queue) {
    note_node(*task, node);
    real.evaluate_function(engine, task, node, inputs, queue);
}

// The names spell out the parameters, so a release that has changed them is left alone.
void autograd_loaded(const struct object *object) {
    if (strcmp(object->soname, "libtorch_cpu.so") != 0 || !object_unlock_symbols(object, true))
        return;
    object_hook(object, ENGINE "20compute_dependenciesEPNS0_4NodeERNS0_9GraphTaskEm",
                compute_dependencies, &real.compute_dependencies);
    object_hook(object,
                ENGINE "17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_"
                       "11InputBufferERKS2_INS0_10ReadyQueueEE",
                evaluate_function, &real.evaluate_function);
    object_unlock_symbols(object, false);
}
