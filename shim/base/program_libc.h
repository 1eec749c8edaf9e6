// The program's C library. The shim has a copy of its own, in the loader's audit namespace, so
// that it never touches the program's errno, heap or stdio; a few things need the program's.
#pragma once

#include "shim/base/object.h"

// Takes note of libc or libdl, before they are hooked. Returns whether it is one of them.
bool program_libc_loaded(const struct object *object);

// Has `at_end`, which is always the same, called when the calling thread ends.
void program_libc_watch_thread(void *thread, void (*at_end)(void *thread));
void program_libc_forget_thread(void);
bool program_libc_at_fork(void (*in_parent)(void), void (*in_child)(void));
void program_libc_at_exit(void (*function)(int status, void *unused));
// Starts a thread that no signal is delivered to. Returns whether it did.
bool program_libc_start_thread(void *(*run)(void *unused));
// In the program's language.
const char *program_strerror(int number);
// The program's stderr, as a FILE of its library.
void *program_stderr(void);

// Loads a library among the program's, without making its symbols global.
void *program_dlopen(const char *name);
void *program_dlsym(void *library, const char *name);

char *const *program_environment(void);
bool program_has_variable(const char *name);
int *program_errno(void);
