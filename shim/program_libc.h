// The program's C library. The shim has a copy of its own, in the loader's audit namespace, so
// that it never touches the program's errno, heap or stdio; a few things need the program's.
#pragma once

#include "shim/object.h"

// Takes note of libc or libdl, and hooks the functions that the shim must see.
void program_libc_loaded(struct object *object);

// Registers for fork, exit and the end of threads. Call it once the library is initialised.
void program_libc_register(void);

// Has thread_release called with `thread` when the calling thread ends.
void program_libc_watch_thread(void *thread);

void program_libc_at_exit(void (*function)(int status, void *unused));

// Loads a library among the program's, without making its symbols global.
void *program_dlopen(const char *name);
void *program_dlsym(void *library, const char *name);

char *const *program_environment(void);
bool program_has_variable(const char *name);
int *program_errno(void);

// Whether `text` quotes the name that the last loader error began with.
bool mentions_loader_error(const char *text);
