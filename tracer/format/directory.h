// Makes a trace's directory, for the launcher and for the shim without it.
#pragma once

#include "tracer/format/names.h"

enum { RUN_ID_BYTES = 128, RUN_FILE_BYTES = RUN_ID_BYTES + 64 };

#define TAG_LINE "\ntag " // in the run file

// The value of a variable in `environment`, or NULL.
const char *environment_value(char *const *environment, const char *name);

// The same for all ranks of one job, and different for every other run.
void run_identify(char *const *environment, char id[RUN_ID_BYTES]);
// Whether it is that of a job, whose ranks each have a launcher.
bool run_is_shared(const char *id);

// The format that a run file with this text declares; zero if it is some other file.
unsigned long run_file_version(const char *text);

// Makes `wanted`, or ./cutrace-PROGRAM-DATE-TIME if that is NULL, the run's trace, with its
// absolute path in `place`. Returns zero or an errno.
int directory_claim(const char *wanted, const char *program, const char *run_id,
                    struct destination *destination);

// What to tell a user about directory_claim's errno.
const char *directory_problem(int error);
