#include "shim/program_libc.h"

#include "shim/binding.h"
#include "shim/catalog.h"
#include "shim/environment.h"
#include "shim/lock.h"
#include "shim/process.h"
#include "shim/python.h"
#include "shim/stack.h"
#include "shim/thread.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static struct {
    const struct object *object, *threads; // before glibc 2.34, threads have their own library
    char *(*dlerror)(void);
    int (*dladdr)(const void *, Dl_info *);
    int (*dladdr1)(const void *, Dl_info *, void **, int);
    void (*exit_at_once)(int);
    pid_t (*fork_at_once)(void);
    void *(*dlmopen)(Lmid_t, const char *, int);
    void *(*dlsym)(void *, const char *);
    int *(*errno_location)(void);
    int (*set_specific)(pthread_key_t, const void *);
    pthread_key_t thread_key;
    bool is_registered;
} libc;

static char last_error_subject[256];

static char *hooked_dlerror(void) {
    char *text = libc.dlerror();
    if (!text || thread_is_quiet())
        return text;
    size_t length = strcspn(text, ":");
    const char *slash = memrchr(text, '/', length);
    const char *subject = slash ? slash + 1 : text;
    snprintf(last_error_subject, sizeof last_error_subject, "%.*s", (int)(text + length - subject),
             subject);
    process_raise_worth(WORTH_IF_IT_FAILS);
    uint64_t stack = stack_record((uintptr_t *)__builtin_frame_address(0) + 1, STACK_WHOLE);
    CATALOG(event_loader_error, .stack = stack, .message = text);
    python_watch_exceptions();
    return text;
}

bool mentions_loader_error(const char *text) {
    return *last_error_subject && strstr(text, last_error_subject);
}

// Programs find a library's directory with dladdr on one of its functions, and must not get the
// shim's. The loader has also lost the names of the symbols that were redirected.
static int hooked_dladdr1(const void *address, Dl_info *info, void **extra, int flags) {
    const struct binding *binding = binding_of_thunk(address);
    const void *real = binding ? binding->real : address;
    int found = extra ? libc.dladdr1(real, info, extra, flags) : libc.dladdr(real, info);
    const struct binding *named =
        found && !info->dli_sname && !binding ? binding_containing(real) : binding;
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

static void hooked_exit_at_once(int status) {
    process_record_exit(status);
    libc.exit_at_once(status);
}

static void after_fork(void) {
    process_after_fork();
    thread_after_fork();
    if (libc.set_specific)
        libc.set_specific(libc.thread_key, NULL);
}

// _Fork runs no handlers, and its child would write into this process's ring.
static pid_t hooked_fork_at_once(void) {
    pid_t child = libc.fork_at_once();
    if (child == 0)
        after_fork();
    return child;
}

void program_libc_loaded(struct object *object) {
    if (strcmp(object->soname, "libc.so.6") == 0 || strcmp(object->soname, "libpthread.so.0") == 0)
        libc.threads = object_address(object, "pthread_key_create") ? object : libc.threads;
    if (strcmp(object->soname, "libc.so.6") == 0)
        libc.object = object;
    else if (strcmp(object->soname, "libdl.so.2") != 0)
        return;
    if (!libc.errno_location)
        libc.errno_location = object_address(object, "__errno_location");
    if (!libc.dlmopen) {
        libc.dlmopen = object_address(object, "dlmopen");
        libc.dlsym = object_address(object, "dlsym");
    }
    if (!object_unlock_symbols(object, true))
        return;
    object_hook(object, "dlerror", hooked_dlerror, &libc.dlerror);
    object_hook(object, "dladdr", hooked_dladdr, &libc.dladdr);
    object_hook(object, "dladdr1", hooked_dladdr1, &libc.dladdr1);
    object_hook(object, "_exit", hooked_exit_at_once, &libc.exit_at_once);
    object_hook(object, "_Exit", hooked_exit_at_once, &(void *){NULL});
    object_hook(object, "_Fork", hooked_fork_at_once, &libc.fork_at_once);
    object_unlock_symbols(object, false);
}

static void at_exit(int status, void *unused) {
    (void)unused;
    process_record_exit(status);
}

void program_libc_at_exit(void (*function)(int status, void *unused)) {
    int (*register_exit)(void (*)(int, void *), void *) = object_address(libc.object, "on_exit");
    register_exit(function, NULL);
}

void program_libc_register(void) {
    if (!libc.object || __atomic_exchange_n(&libc.is_registered, true, __ATOMIC_ACQ_REL))
        return;
    int (*register_atfork)(void *, void *, void (*)(void), void *) =
        object_address(libc.object, "__register_atfork");
    // A worker's exception comes to its parent.
    register_atfork(NULL, python_watch_exceptions, after_fork, NULL);
    program_libc_at_exit(at_exit);
}

void program_libc_watch_thread(void *thread) {
    int (*create_key)(pthread_key_t *, void (*)(void *)) =
        libc.set_specific ? NULL : object_address(libc.threads, "pthread_key_create");
    if (create_key && process_lock()) {
        if (!libc.set_specific && create_key(&libc.thread_key, thread_release) == 0)
            libc.set_specific = object_address(libc.threads, "pthread_setspecific");
        process_unlock();
    }
    if (libc.set_specific)
        libc.set_specific(libc.thread_key, thread);
}

void *program_dlopen(const char *name) {
    void *library = libc.dlmopen ? libc.dlmopen(LM_ID_BASE, name, RTLD_NOW | RTLD_LOCAL) : NULL;
    if (!library && libc.dlerror)
        libc.dlerror(); // The program must not find this error waiting for it.
    return library;
}

void *program_dlsym(void *library, const char *name) {
    void *address = libc.dlsym(library, name);
    if (!address && libc.dlerror)
        libc.dlerror();
    return address;
}

char *const *program_environment(void) {
    // A program that uses the variable itself has the copy that counts.
    char ***variable = object_address(objects, "__environ");
    if (!variable)
        variable = object_address(libc.object, "__environ");
    return variable ? *variable : NULL;
}

bool program_has_variable(const char *name) {
    return environment_find(program_environment(), name) != NULL;
}

int *program_errno(void) {
    static int none;
    return libc.errno_location ? libc.errno_location() : &none;
}
