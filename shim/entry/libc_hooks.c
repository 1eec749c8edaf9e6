#include "shim/entry/libc_hooks.h"

#include "shim/base/catalog.h"
#include "shim/base/process.h"
#include "shim/base/program_libc.h"
#include "shim/entry/children.h"
#include "shim/entry/crash.h"
#include "shim/evidence/exception_message.h"
#include "shim/evidence/python_exception.h"
#include "shim/intercept/thread.h"
#include "shim/progress/progress.h"
#include "shim/stacks/stack.h"

#include <dlfcn.h>
#include <errno.h>

static struct {
    char *(*dlerror)(void);
    int (*dladdr)(const void *, Dl_info *);
    int (*dladdr1)(const void *, Dl_info *, void **, int);
    int (*dlclose)(void *);
    void (*exit_at_once)(int);
    pid_t (*fork_at_once)(void);
} real;

static char *hooked_dlerror(void) {
    char *text = real.dlerror();
    if (!text || thread_is_quiet())
        return text;
    message_note_loader_error(text);
    process_raise_worth(WORTH_IF_IT_FAILS);
    uint64_t stack = stack_record((uintptr_t *)__builtin_frame_address(0) + 1, STACK_WHOLE);
    CATALOG(event_loader_error, .stack = stack,
            .is_absent = strstr(text, program_strerror(ENOENT)) != NULL, .message = text);
    python_watch_exceptions();
    return text;
}

// Programs find a library's directory with dladdr on one of its functions, and must not get the
// shim's. The loader has also lost the names of the symbols that were redirected.
static int hooked_dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    const struct binding *binding = binding_of_thunk(address);
    const void *own = binding ? binding->real : address;
    int found = extra ? real.dladdr1(own, info, extra, flags) : real.dladdr(own, info);
    const struct binding *named =
        found && !info->dli_sname && !binding ? binding_containing(own) : binding;
    if (found && named && named->has_symbol) {
        info->dli_sname = binding_name(named);
        info->dli_saddr = binding ? binding_thunk(binding) : named->real;
        if (extra && flags == RTLD_DL_SYMENT)
            *extra = (void *)named->symbol;
    }
    return found;
}

static int hooked_dladdr(const void *address, Dl_info *info) {
    return hooked_dladdr1(address, info, NULL, 0);
}

static int hooked_dlclose(void *library) {
    progress_pause();
    int result = real.dlclose(library);
    progress_resume();
    return result;
}

static void hooked_exit_at_once(int status) {
    process_record_exit(status);
    real.exit_at_once(status);
}

static void after_fork(void) {
    process_after_fork();
    thread_after_fork();
    progress_after_fork();
}

// _Fork runs no handlers, and its child would write into this process's ring.
static pid_t hooked_fork_at_once(void) {
    pid_t child = real.fork_at_once();
    if (child == 0)
        after_fork();
    return child;
}

void hook_libc(const struct object *object) {
    if (!program_libc_loaded(object) || !object_unlock_symbols(object, true))
        return;
    object_hook(object, "dlerror", hooked_dlerror, &real.dlerror);
    object_hook(object, "dladdr", hooked_dladdr, &real.dladdr);
    object_hook(object, "dladdr1", hooked_dladdr1, &real.dladdr1);
    object_hook(object, "dlclose", hooked_dlclose, &real.dlclose);
    object_hook(object, "_exit", hooked_exit_at_once, &real.exit_at_once);
    object_hook(object, "_Exit", hooked_exit_at_once, &(void *){NULL});
    object_hook(object, "_Fork", hooked_fork_at_once, &real.fork_at_once);
    if (strcmp(object->soname, "libc.so.6") == 0) {
        hook_execs(object);
        hook_waits(object);
        hook_identity(object);
        hook_signals(object);
    }
    object_unlock_symbols(object, false);
}

static void at_exit(int status, void *unused) {
    (void)unused;
    process_record_exit(status);
}

void register_with_libc(void) {
    static bool is_registered;
    // A worker's exception comes to its parent.
    if (!__atomic_exchange_n(&is_registered, true, __ATOMIC_ACQ_REL) &&
        program_libc_at_fork(python_watch_exceptions, after_fork))
        program_libc_at_exit(at_exit);
}
