// File operations that are safe inside another's program: bare system calls, because libc's are
// cancellation points, and no descriptor kept, because programs close those that are not theirs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

// Allocates a part of the file, and maps it shared. Returns NULL with errno set.
void *file_map_more(const char *path, int flags, off_t offset, size_t size);
void file_unmap(void *memory, size_t size);
// Appends the parts; `writers` may be doing so at once, and the process's files have `own` bytes.
// Returns zero or an errno.
int file_append(const char *path, const struct iovec *parts, int count, unsigned writers,
                uint64_t own);
// One line on stderr, after "cutrace: ".
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
// At start-up: nothing is said into a file that takes its place.
void remember_stderr(void);
