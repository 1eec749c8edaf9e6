#include "tracer/write/files.h"

#include "tracer/format/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int open_file(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

// Growing a file past the limit would kill the program with SIGXFSZ.
static bool may_grow(int file, uint64_t by) {
    struct rlimit limit;
    struct stat status;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ||
        fstat(file, &status) != 0 || (uint64_t)status.st_size + by <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

// A store to a hole on a full disk would raise SIGBUS, so there must be none.
static bool allocate(int file, off_t offset, size_t size) {
    static const char zeros[4096];
    long result;
    while ((result = syscall(SYS_fallocate, file, 0, offset, size)) != 0 && errno == EINTR)
        ;
    if (result == 0 || errno != EOPNOTSUPP)
        return result == 0;
    errno = ENOSPC; // the reason for a short write
    for (size_t done = 0; done < size; done += sizeof zeros)
        if (syscall(SYS_pwrite64, file, zeros, sizeof zeros, offset + (off_t)done) != sizeof zeros)
            return false;
    return true;
}

void *file_map_more(const char *path, int flags, off_t offset, size_t size) {
    void *memory = MAP_FAILED;
    int file = open_file(path, O_RDWR | flags);
    // Or on Btrfs each store could need a new block, and so meet a full disk.
    struct statfs system;
    if (file >= 0 && flags & O_CREAT && fstatfs(file, &system) == 0 &&
        system.f_type == BTRFS_SUPER_MAGIC)
        syscall(SYS_ioctl, file, FS_IOC_SETFLAGS, &(int){FS_NOCOW_FL});
    // The format's pages are 4 KiB, and the processor's may be 64.
    size_t before = (size_t)(offset % getpagesize());
    if (file >= 0 && may_grow(file, size) && disk_has_room(file, size, (uint64_t)offset) &&
        allocate(file, offset, size))
        memory = mmap(NULL, before + size, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                      offset - (off_t)before);
    // Read-ahead would fill the page cache with the parts that a short run never touches.
    if (memory != MAP_FAILED)
        madvise(memory, before + size, MADV_RANDOM);
    int error = errno;
    if (file >= 0)
        syscall(SYS_close, file);
    errno = error;
    return memory == MAP_FAILED ? NULL : (char *)memory + before;
}

void file_unmap(void *memory, size_t size) {
    size_t before = (uintptr_t)memory % (size_t)getpagesize();
    munmap((char *)memory - before, before + size);
}

int file_append(const char *path, const struct iovec *parts, int count, unsigned writers,
                uint64_t own) {
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += parts[i].iov_len;
    int file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
    if (file < 0)
        return errno;
    errno = ENOSPC; // the reason for a short write
    bool is_whole = may_grow(file, size * writers) && disk_has_room(file, size, own) &&
                    syscall(SYS_writev, file, parts, count) == (long)size;
    int error = is_whole ? 0 : errno;
    syscall(SYS_close, file);
    return error;
}

// A program that has closed it may have opened a file of its own under that number.
static bool is_first_stderr(void) {
    static struct stat first;
    static bool has_looked;
    struct stat now = {0};
    bool is_open = fstat(STDERR_FILENO, &now) == 0;
    if (!has_looked)
        first = now;
    has_looked = true;
    return is_open && now.st_dev == first.st_dev && now.st_ino == first.st_ino;
}

void remember_stderr(void) {
    is_first_stderr();
}

// If nobody reads stderr any more, or it is a file at its limit, the signal must not reach the
// program.
void say(const char *format, ...) {
    char line[320] = "cutrace: ";
    if (!is_first_stderr())
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + strlen(line), sizeof line - strlen(line) - 1, format, arguments);
    va_end(arguments);
    size_t length = strlen(line);
    line[length++] = '\n';
    uint64_t held = UINT64_C(1) << (SIGPIPE - 1) | UINT64_C(1) << (SIGXFSZ - 1);
    uint64_t before;
    uint64_t pending;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &before, sizeof held);
    syscall(SYS_rt_sigpending, &pending, sizeof pending);
    held &= ~pending;
    if (syscall(SYS_write, STDERR_FILENO, line, length) < 0 && (errno == EPIPE || errno == EFBIG))
        syscall(SYS_rt_sigtimedwait, &held, NULL, &(struct timespec){0}, sizeof held);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
}
