#include "shim/entry/hooks.h"

#include "shim/base/catalog.h"
#include "shim/base/program_libc.h"
#include "shim/entry/crash.h"
#include "shim/evidence/driver.h"
#include "shim/evidence/kernel.h"
#include "shim/evidence/python_exception.h"
#include "shim/evidence/solver.h"
#include "shim/evidence/version.h"
#include "shim/intercept/mode.h"
#include "tracer/api/device_code.h"

static unsigned wanted; // the newest major release of CUDA that has been asked for

// cuGetProcAddress(symbol, pfn, cudaVersion, flags): what it returns depends on all of them.
static void wrap_lookup(const struct call_registers *call) {
    enum { PER_THREAD_DEFAULT_STREAM = 2 };
    char name[128];
    void **found = pointer_argument(call, 1);
    void *real;
    unsigned version = (unsigned)(uintptr_t)pointer_argument(call, 2);
    bool per_thread = (uintptr_t)pointer_argument(call, 3) & PER_THREAD_DEFAULT_STREAM;
    // A statically linked runtime shows its version in no other way.
    if (version / 1000 > wanted) {
        wanted = version / 1000;
        CATALOG(event_cuda_wanted, .major = wanted);
    }
    struct live_range live = live_stack(call);
    if (!peek_unless_live(live, &real, found, sizeof real) || !real ||
        !peek_text(live, name, pointer_argument(call, 0), sizeof name))
        return;
    int function = api_find_lookup(api_built_in, name, version, per_thread);
    static unsigned newest_major;
    if (!newest_major)
        newest_major = api_nearest_major(api_built_in, API_RUNTIME, NO_MAJOR);
    // A later major release may have changed any signature.
    void *thunk =
        binding_wrap(call->binding->object, real, version / 1000 > newest_major ? -1 : function,
                     name, version <= api_newest_lookup(api_built_in));
    if (is_live(live, found, sizeof thunk))
        *found = thunk;
    else
        poke(found, &thunk, sizeof thunk);
}

// An image that was made at run time is in no file, so its targets are read now.
static void note_code(struct thread *thread, const void *image) {
    struct code_targets *found = (struct code_targets *)thread->scratch;
    found->count = 0;
    device_code_read(peek_through, &(struct peek_window){0}, (uintptr_t)image, found);
    NOTE(&thread->track, note_code, .targets = (const void *)found->targets,
         .targets_count = found->count);
}

// Reading cuDNN's last error clears it, so the program gets the text that the shim read.
static void give_back_error_text(struct thread *thread, const struct call_registers *call) {
    char *message = pointer_argument(call, 0);
    size_t size = (uintptr_t)pointer_argument(call, 1);
    char first;
    if (!size || !peek(&first, message, 1))
        return;
    size_t length = strnlen(thread->held_error_text, size - 1);
    thread->held_error_text[length] = '\0';
    if (!first)
        poke(message, thread->held_error_text, length + 1);
    *thread->held_error_text = '\0';
}

// Returns whether the function has one.
static bool run_hook(struct thread *thread, const struct call_registers *call, int status) {
    switch (binding_hook(call->binding)) {
    case HOOK_LOOKUP:
        if (status == 0)
            wrap_lookup(call);
        break;
    case HOOK_INIT:
        // Programs often set CUDA_VISIBLE_DEVICES themselves, just before.
        if (catalog_is_new((uintptr_t)&driver))
            catalog_add_environment(program_environment());
        if (status == 0) {
            driver_initialised(call->binding->object);
            crash_watch();
            FOR_EACH_MODE (mode, driver_started)
                mode->driver_started(
                    wanted ? wanted : api_nearest_major(api_built_in, API_RUNTIME, NO_MAJOR));
        }
        python_watch_exceptions();
        break;
    case HOOK_LAUNCH:
        kernel_note_launch(thread, call, status);
        return false; // The short path does this too.
    case HOOK_LOAD:
        note_code(thread, hook_argument(call, 0));
        break;
    case HOOK_UNLOAD:
        kernels_forget();
        break;
    case HOOK_SOLVE:
        break;
    case HOOK_ERROR_TEXT:
        give_back_error_text(thread, call);
        break;
    default:
        return false;
    }
    return true;
}

// The runtime is asked only once it is known to work: a failed question would set its last error.
static bool may_ask_version(const struct binding *binding, int status) {
    return binding->object->library != API_RUNTIME ||
           (status == 0 && binding->returns_status && driver.device_count);
}

void hooks_after_call(struct thread *thread, struct call_registers *call, int status) {
    struct binding *binding = call->binding;
    bool has_hook = run_hook(thread, call, status);
    if (status == 0 && thread->was_recorded &&
        (thread->solver.calls_left || binding_hook(binding) == HOOK_SOLVE))
        solver_follow(thread, call);
    int device = binding->flags & FUNCTION_ALLOCATES ? driver_current_device() : -1;
    if (device >= 0)
        NOTE(&thread->track, note_device, .ordinal = device);
    if (!binding->object->version_was_asked && may_ask_version(binding, status)) {
        version_record(binding->object);
    }
    if (!binding->is_plain && status == 0 && !has_hook && !(binding->flags & FUNCTION_ALLOCATES))
        binding_make_plain(binding);
}
