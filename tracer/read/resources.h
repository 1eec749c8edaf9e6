// The reader's own shortages. What it could not open would look like something that the trace or
// the machine lacks, and so become a finding. It stops with status 2 instead.
#pragma once

#include <stdbool.h>

// At the start of a command that reads.
void resources_prepare(void);

// After something has failed with errno set.
void exit_if_exhausted(const char *what);

// Returns -1 with errno set only for a reason that lies with the file.
int open_for_reading(const char *path);

// Whether one more file may stay open. The last ones go to files that may be deleted meanwhile.
bool descriptor_reserve(bool is_urgent);
void descriptor_return(void);
