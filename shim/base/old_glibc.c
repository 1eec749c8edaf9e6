// The shim loads into programs whose glibc is older than the one that it was built with: on a
// cluster, or in a container. These would tie it to symbol versions from 2.33.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __GLIBC_PREREQ(2, 33)
#define PRIVATE __attribute__((used, visibility("hidden")))

PRIVATE int stat(const char *restrict file, struct stat *restrict buf) {
    return (int)syscall(SYS_newfstatat, AT_FDCWD, file, buf, 0);
}

PRIVATE int fstat(int fd, struct stat *buf) {
    return (int)syscall(SYS_fstat, fd, buf);
}
#endif
