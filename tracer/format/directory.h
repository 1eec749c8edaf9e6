// Makes a trace's directory, for the launcher and for the shim without it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { RUN_ID_BYTES = 128 };

// The value of a variable in `environment`, or NULL.
const char *environment_value(char *const *environment, const char *name);

// The same for all ranks of one job, and different for every other run.
void run_identify(char *const *environment, char id[RUN_ID_BYTES]);
// Whether it is that of a job, whose ranks each have a launcher.
bool run_is_shared(const char *id);

// Makes `wanted`, or ./cutrace-PROGRAM-DATE-TIME if that is NULL, the run's trace, and writes its
// absolute path to `path`, of PATH_MAX bytes. Returns zero or an errno: EEXIST if the directory
// has the trace of another run.
int directory_claim(const char *wanted, const char *program, const char *run_id, char *path);

// What to tell a user about directory_claim's errno.
const char *directory_problem(int error);
