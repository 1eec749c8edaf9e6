#include "shim/progress/progress.h"

#include "shim/base/catalog.h"
#include "shim/evidence/driver.h"
#include "shim/evidence/kernel.h"
#include "shim/intercept/mode.h"
#include "shim/progress/assertion.h"
#include "shim/progress/cuda.h"
#include "shim/progress/graph.h"
#include "shim/progress/report.h"
#include "shim/progress/watcher.h"
#include "tracer/api/status.h"
#include "tracer/format/settings.h"

#include <stdlib.h>

// Every call after a fault fails, and the first few tell all that there is.
enum { MOST_FAULTY_CALLS = 16 };

static const struct mode mode;
static bool is_unwanted;

static struct {
    const struct object *driver; // NULL until it has started
    bool is_on;
    unsigned faulty_calls;
} progress;

// What a thread remembers from before a call until it has returned.
struct under_way {
    struct graph_change change;
    void *ending_context;
};

static void turn_off(bool is_chosen, const char *reason) {
    if (__atomic_exchange_n(&progress.is_on, false, __ATOMIC_RELAXED))
        CATALOG(event_progress_off, .is_chosen = is_chosen, .reason = reason);
}

static void driver_started(unsigned cuda_major) {
    (void)cuda_major;
    const struct object *none = NULL;
    if (!driver.object || !__atomic_compare_exchange_n(&progress.driver, &none, driver.object,
                                                       false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        return;
    assertions_watch(driver.object);
    // Every driver that CUDA 11 runs on has them.
    if (!cuda_find_functions(driver.object))
        return;
    __atomic_store_n(&progress.is_on, true, __ATOMIC_RELEASE);
    if (is_unwanted)
        turn_off(true, "--no-progress was given");
    else if (failed_queries_are_seen())
        turn_off(true, "compute-sanitizer or CUDA_LOG_FILE would have shown cutrace's questions");
}

static void *named_stream(const struct call_registers *call, void *stream) {
    if (stream)
        return stream;
    return call->binding->signature.has_own_null_stream ? PER_THREAD_STREAM : LEGACY_STREAM;
}

static inline void *stream_of(const struct call_registers *call) {
    enum { STREAM_IN_CONFIG = 32 }; // CUlaunchConfig
    const struct signature *signature = &call->binding->signature;
    void *stream = pointer_argument(call, signature->queue - 1U);
    if (signature->queue_is_in_config &&
        !peek_unless_live(live_stack(call), &stream, (char *)stream + STREAM_IN_CONFIG,
                          sizeof stream))
        stream = NULL;
    return named_stream(call, stream);
}

static bool has_faulted(void) {
    return __atomic_load_n(&progress.faulty_calls, __ATOMIC_RELAXED) >= MOST_FAULTY_CALLS;
}

static void note_fault(int status) {
    if (__atomic_fetch_add(&progress.faulty_calls, 1, __ATOMIC_RELAXED) < MOST_FAULTY_CALLS)
        watcher_report_fault(status);
}

// Returns whether the work was queued, and not captured. `fault` is the call's own status.
static inline bool mark(struct thread *thread, const struct call_registers *call,
                        struct executable *graph, int fault) {
    void *stream = stream_of(call);
    int is_capturing = 0;
    if (stream != LEGACY_STREAM && cuda.is_capturing(stream, &is_capturing) == 0 && is_capturing) {
        if (call->binding->is_launch && !fault) {
            origins_note_captured(thread, stream,
                                  pointer_argument(call, call->binding->kernel_param));
            driver_log_skip();
        }
        return false;
    }

    int status = queue_add(thread, stream, call->binding->is_launch, graph, fault);
    if (__builtin_expect(__atomic_load_n(&watcher_is_asleep, __ATOMIC_RELAXED), 0) &&
        !watcher_wake())
        turn_off(false, "its thread could not be started");
    if (__builtin_expect(!status || fault, 1))
        return true;
    if (status_is_device_fault(API_DRIVER, status))
        note_fault(status);
    else if (status != STATUS_DEINITIALIZED)
        turn_off(false, status == STATUS_OUT_OF_MEMORY ? "there was no memory for its marks"
                                                       : "the driver refused one of its marks");
    driver_log_skip();
    return true;
}

void progress_mark_launch(struct thread *thread, const struct call_registers *call) {
    if (!__atomic_load_n(&progress.is_on, __ATOMIC_ACQUIRE))
        return;
    thread_begin_quiet();
    mark(thread, call, NULL, 0);
    thread_end_quiet(thread);
}

static bool ends_context(enum api_hook hook) {
    return hook == HOOK_END_CONTEXT || hook == HOOK_END_GREEN || hook == HOOK_END_PRIMARY ||
           hook == HOOK_RESET_PRIMARY;
}

// Launches are too frequent for the long path.
static bool concerns(const struct binding *binding) {
    enum api_hook hook = binding_hook(binding);
    return ends_context(hook) || (!is_unwanted && !binding->is_launch &&
                                  (binding->signature.queue ||
                                   (hook > HOOK_PRIMARY_CONTEXT && hook <= HOOK_DESTROY_GRAPH) ||
                                   hook == HOOK_CONTEXT || hook == HOOK_END_GRAPH));
}

static void begin_instantiation(struct graph_change *change, void *graph) {
    struct context *context = context_current();
    if (context && !context->has_tried_mark && watcher_sees_idle(context))
        context_load_mark(context);
    graph_begin_instantiation(change, graph);
}

static void before(struct thread *thread, struct call_registers *call) {
    enum api_hook hook = binding_hook(call->binding);
    if (ends_context(hook))
        watcher_pause();
    struct under_way *under_way =
        cuda.create_event && !call->binding->signature.queue ? mode_state(thread, &mode) : NULL;
    if (!under_way)
        return;
    thread_begin_quiet();
    // A graph that has marks needs them in its updates, come what may.
    if (hook == HOOK_UPDATE)
        graph_begin_update(&under_way->change, hook_argument(call, 0), hook_argument(call, 1));
    else if (hook == HOOK_INSTANTIATE && progress.is_on)
        begin_instantiation(&under_way->change, hook_argument(call, 1));
    else if (hook == HOOK_END_GRAPH && progress.is_on)
        origins_end_capture(named_stream(call, pointer_argument(call, 0)));
    else if (hook == HOOK_END_STREAM)
        queue_end_stream(hook_argument(call, 0));
    else if (hook == HOOK_DESTROY_GRAPH)
        graph_destroyed(hook_argument(call, 0));
    else if (hook == HOOK_END_GREEN &&
             (!cuda.green_context ||
              cuda.green_context(&under_way->ending_context, hook_argument(call, 0))))
        under_way->ending_context = NULL;
    if (hook == HOOK_UPDATE || hook == HOOK_INSTANTIATE)
        driver_log_skip();
    thread_end_quiet(thread);
}

static void *output_of(const struct call_registers *call, int status) {
    void *handle = NULL;
    if (!status)
        peek_unless_live(live_stack(call), &handle, pointer_argument(call, 0), sizeof handle);
    return handle;
}

static void end_context(const struct under_way *under_way, const struct call_registers *call) {
    int device = (int)(intptr_t)hook_argument(call, 0);
    int is_active = false;
    if (binding_hook(call->binding) == HOOK_END_CONTEXT)
        contexts_end_one(hook_argument(call, 0));
    else if (binding_hook(call->binding) == HOOK_END_GREEN)
        contexts_end_one(under_way ? under_way->ending_context : NULL);
    else if (binding_hook(call->binding) == HOOK_END_PRIMARY && cuda.primary_state &&
             cuda.primary_state(device, &(unsigned){0}, &is_active) == 0 && is_active)
        return;
    else
        contexts_end_primary(device);
    kernels_forget();
}

// The marks may be what the driver refused, as on a full card or in a graph for the device to
// launch.
static int end_instantiation(struct graph_change *change, struct call_registers *call, int status) {
    enum { MOST_ARGUMENTS = 5 };
    if (status && graph_give_up_marks(change)) {
        void *arguments[MOST_ARGUMENTS] = {0};
        for (unsigned i = 0; i < MOST_ARGUMENTS && i < call->binding->signature.param_count; i++)
            arguments[i] = pointer_argument(call, i);
        int (*instantiate)(void *, void *, void *, void *, void *) = call->binding->real;
        driver_log_skip();
        status = instantiate(arguments[0], arguments[1], arguments[2], arguments[3], arguments[4]);
        call->result[0] = (uint64_t)status;
    }
    graph_end_instantiation(change, output_of(call, status));
    return status;
}

static void end_update(struct graph_change *change, const struct call_registers *call, int status) {
    // The first version gives one node. The second gives a struct of a result and two nodes.
    bool has_struct = call->binding->signature.param_count == 3;
    void **blamed = (void **)pointer_argument(call, 2) + has_struct;
    void *node;
    for (int i = 0; status && i <= has_struct; i++)
        if (peek(&node, &blamed[i], sizeof node))
            poke(&blamed[i], &(void *){marks_hide(&change->marks, &change->update, node)},
                 sizeof node);
    graph_end_update(change, !status);
}

static void set_node(const struct thread *thread, const struct call_registers *call) {
    enum { PARAMETERS_IN_ANY_NODE = 16 }; // CUgraphNodeParams
    struct live_range live = live_stack(call);
    const char *given = pointer_argument(call, 2);
    struct kernel_node parameters = {0};
    int type = NODE_KERNEL;
    if (binding_hook(call->binding) == HOOK_SET_NODE) {
        peek_unless_live(live, &type, given, sizeof type);
        given += PARAMETERS_IN_ANY_NODE;
    }
    // The first version of the struct ends before `kernel`, and always has a function.
    if (type == NODE_KERNEL &&
        peek_unless_live(live, &parameters, given, offsetof(struct kernel_node, parameters)) &&
        (parameters.function || peek_unless_live(live, &parameters, given, sizeof parameters)))
        executable_set_kernel(thread, hook_argument(call, 0), hook_argument(call, 1), &parameters);
}

static void follow(struct thread *thread, const struct call_registers *call, int status) {
    enum api_hook hook = binding_hook(call->binding);
    bool is_fault = status_is_device_fault(call->binding->object->library, status);
    // Under CUDA_LAUNCH_BLOCKING, the launch that returns a fault is the one that caused it.
    if (call->binding->signature.queue && (!status || (is_fault && !has_faulted()))) {
        struct executable *graph =
            hook == HOOK_LAUNCH_GRAPH ? executable_find(hook_argument(call, 0)) : NULL;
        // A graph that was captured into another takes its marks along, for good.
        if (mark(thread, call, graph, status))
            executable_release(graph);
    }
    if (is_fault && !has_faulted())
        note_fault(status);
    if (status)
        return;
    struct context *created = hook == HOOK_CONTEXT ? context_of(output_of(call, status)) : NULL;
    if (created)
        created->was_created = true;
    else if (hook == HOOK_ADD_NODE)
        origins_note_added(thread, hook_argument(call, 1), output_of(call, status));
    else if (hook == HOOK_SET_NODE || hook == HOOK_SET_KERNEL_NODE)
        set_node(thread, call);
    else if (hook == HOOK_UNMARKED)
        turn_off(false, "the program uses a deprecated way to launch kernels");
    if (hook == HOOK_ADD_NODE)
        driver_log_skip();
}

static int returned(struct thread *thread, struct call_registers *call, int status) {
    enum api_hook hook = binding_hook(call->binding);
    bool has_state = hook == HOOK_INSTANTIATE || hook == HOOK_UPDATE || hook == HOOK_END_GREEN;
    struct under_way *under_way = has_state && cuda.create_event ? mode_state(thread, &mode) : NULL;
    if (ends_context(hook)) {
        if (!status)
            end_context(under_way, call);
        watcher_resume();
    } else if (under_way && hook == HOOK_INSTANTIATE) {
        status = end_instantiation(&under_way->change, call, status);
    } else if (under_way) {
        end_update(&under_way->change, call, status);
    }
    if (__atomic_load_n(&progress.is_on, __ATOMIC_ACQUIRE) && call->binding->is_core &&
        !binding_is_stand_in(call->binding))
        follow(thread, call, status);
    return status;
}

static const struct mode mode = {sizeof(struct under_way), concerns, before, returned,
                                 .driver_started = driver_started};

void progress_configure(void) {
    is_unwanted = setting_is_on(getenv("CUTRACE_NO_PROGRESS"));
    mode_register(&mode);
}

void progress_pause(void) {
    watcher_pause();
}

void progress_resume(void) {
    if (!progress.driver || progress.driver->map) {
        watcher_resume();
        return;
    }
    turn_off(true, "the program unloaded the driver");
    watcher_stop();
    cuda = (struct cuda){0};
}

void progress_after_fork(void) {
    memset(&progress, 0, sizeof progress);
    memset(&heap, 0, sizeof heap);
    contexts_forget();
    queues_forget();
    origins_forget();
    executables_forget();
    reports_forget();
    watcher_forget();
}
