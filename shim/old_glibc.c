// The shim loads into programs whose glibc is older than the one that it was built with: on a
// cluster, or in a container. These would tie it to symbol versions from 2.33 and 2.34.

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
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

// The unwinder uses this, and takes the next one's presence to mean that there may be threads.
PRIVATE int pthread_once(pthread_once_t *once_control, void (*init_routine)(void)) {
    if (!__atomic_load_n(once_control, __ATOMIC_ACQUIRE)) {
        // It only fills in a table of constants, so doing it twice is better than waiting for a
        // thread that a fork has left behind.
        init_routine();
        __atomic_store_n(once_control, 1, __ATOMIC_RELEASE);
    }
    return 0;
}

PRIVATE int __pthread_key_create(void) {
    return EAGAIN;
}
#endif
