#include "shim/base/program_libc.h"

#include "shim/base/environment.h"
#include "shim/base/lock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

static struct {
    const struct object *object, *threads; // before glibc 2.34, threads have their own library
    char *(*dlerror)(void);
    void *(*dlmopen)(Lmid_t, const char *, int);
    void *(*dlsym)(void *, const char *);
    int *(*errno_location)(void);
    int (*set_specific)(pthread_key_t, const void *);
    pthread_key_t thread_key;

} libc;

bool program_libc_loaded(const struct object *object) {
    if (strcmp(object->soname, "libc.so.6") == 0 || strcmp(object->soname, "libpthread.so.0") == 0)
        libc.threads = object_address(object, "pthread_key_create") ? object : libc.threads;
    if (strcmp(object->soname, "libc.so.6") == 0)
        libc.object = object;
    else if (strcmp(object->soname, "libdl.so.2") != 0)
        return false;
    if (!libc.errno_location)
        libc.errno_location = object_address(object, "__errno_location");
    if (!libc.dlmopen) {
        libc.dlmopen = object_address(object, "dlmopen");
        libc.dlsym = object_address(object, "dlsym");
        libc.dlerror = object_address(object, "dlerror");
    }
    return true;
}

void program_libc_at_exit(void (*function)(int status, void *unused)) {
    int (*register_exit)(void (*)(int, void *), void *) = object_address(libc.object, "on_exit");
    register_exit(function, NULL);
}

bool program_libc_at_fork(void (*in_parent)(void), void (*in_child)(void)) {
    int (*register_fork)(void *, void (*)(void), void (*)(void), void *) =
        libc.object ? object_address(libc.object, "__register_atfork") : NULL;
    return register_fork && register_fork(NULL, in_parent, in_child, NULL) == 0;
}

void program_libc_forget_thread(void) {
    if (libc.set_specific)
        libc.set_specific(libc.thread_key, NULL);
}

void program_libc_watch_thread(void *thread, void (*at_end)(void *thread)) {
    int (*create_key)(pthread_key_t *, void (*)(void *)) =
        libc.set_specific ? NULL : object_address(libc.threads, "pthread_key_create");
    if (create_key && process_lock()) {
        if (!libc.set_specific && create_key(&libc.thread_key, at_end) == 0)
            libc.set_specific = object_address(libc.threads, "pthread_setspecific");
        process_unlock();
    }
    if (libc.set_specific)
        libc.set_specific(libc.thread_key, thread);
}

bool program_libc_start_thread(void *(*run)(void *unused)) {
    int (*create)(pthread_t *, const void *, void *(*)(void *), void *) =
        object_address(libc.threads, "pthread_create");
    int (*set_mask)(int, const sigset_t *, sigset_t *) = object_address(libc.object, "sigprocmask");
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    // A sandbox may raise this in place of a system call.
    sigdelset(&all, SIGSYS);
    if (!create || !set_mask || set_mask(SIG_SETMASK, &all, &before))
        return false;
    bool has_started = create(&thread, NULL, run, NULL) == 0;
    int (*detach)(pthread_t) = object_address(libc.threads, "pthread_detach");
    if (has_started)
        detach(thread);
    set_mask(SIG_SETMASK, &before, NULL);
    return has_started;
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

static void *read_variable(const char *name) {
    // A program that uses the variable itself has the copy that counts.
    void **variable = object_address(objects, name);
    if (!variable)
        variable = object_address(libc.object, name);
    return variable ? *variable : NULL;
}

char *const *program_environment(void) {
    return read_variable("__environ");
}

const char *program_strerror(int number) {
    const char *(*describe)(int) = object_address(libc.object, "strerror");
    return describe(number);
}

void *program_stderr(void) {
    return read_variable("stderr");
}

bool program_has_variable(const char *name) {
    return environment_find(program_environment(), name) != NULL;
}

int *program_errno(void) {
    static int none;
    return libc.errno_location ? libc.errno_location() : &none;
}
