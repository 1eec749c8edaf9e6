// The names of a trace's files. Each has the run's tag in it, so that none of the user's own files
// in the same directory is taken for one.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { TAG_BYTES = 9, STEM_BYTES = 128 };

// Where a run's files go.
struct destination {
    char directory[PATH_MAX - 2 * STEM_BYTES], tag[TAG_BYTES];
};

void name_tag(const char *run_id, char tag[TAG_BYTES]);
// That of the trace in this directory; empty for one that was recorded without.
void name_read_tag(const char *directory, char tag[TAG_BYTES]);

// HOST-PID-TAG, with which the names of that process's files on this host begin. Returns the
// length.
size_t name_of_process(char name[STEM_BYTES], pid_t pid, const char *tag);

// Whether the trace with this tag made the file.
bool name_is_ours(const char *name, const char *tag, const char *suffix);
