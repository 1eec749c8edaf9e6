// This runs in the child of a vfork too, so it has bare system calls and no libelf.

#include "tracer/format/executable.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEAD_BYTES = 256, DEEPEST_SCRIPT = 4, MOST_SEGMENTS = 64 };

extern const Elf64_Ehdr __ehdr_start __attribute__((visibility("hidden")));

static bool gains_privilege(long file, const struct stat *status) {
    bool asks = (status->st_mode & S_ISUID && status->st_uid != getuid()) ||
                (status->st_mode & S_ISGID && status->st_gid != getgid()) ||
                (getuid() && syscall(SYS_fgetxattr, file, "security.capability", NULL, 0) > 0);
    return asks && prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) != 1;
}

static enum obstacle loader_obstacle(long file, const Elf64_Ehdr *header, const char *path) {
    Elf64_Phdr segment;
    for (size_t i = 0; i < header->e_phnum && i < MOST_SEGMENTS &&
                       syscall(SYS_pread64, file, &segment, sizeof segment,
                               header->e_phoff + i * sizeof segment) == sizeof segment;
         i++) {
        char loader[HEAD_BYTES] = "";
        if (segment.p_type != PT_INTERP)
            continue;
        syscall(SYS_pread64, file, loader, sizeof loader - 1, segment.p_offset);
        return strstr(loader, "ld-musl") || strstr(loader, "ld-uClibc") ? OBSTACLE_OTHER_LIBC
                                                                        : OBSTACLE_NONE;
    }
    // Two of glibc's own: the loader, and ldconfig, which Python runs and which starts nothing.
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    bool is_glibcs = strncmp(name, "ld-", 3) == 0 || strcmp(name, "ld.so") == 0 ||
                     strncmp(name, "ldconfig", strlen("ldconfig")) == 0;
    return is_glibcs ? OBSTACLE_NONE : OBSTACLE_STATIC;
}

static enum obstacle obstacle_of(int directory, const char *path, int depth) {
    union {
        Elf64_Ehdr header;
        char text[HEAD_BYTES];
    } head = {.text = ""};
    struct stat status;
    // Opening a device or a pipe has effects.
    if (syscall(SYS_newfstatat, directory, path, &status, AT_EMPTY_PATH) != 0 ||
        !S_ISREG(status.st_mode))
        return OBSTACLE_NONE;
    long file = *path ? syscall(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC) : directory;
    long size = syscall(SYS_pread64, file, head.text, sizeof head.text - 1, (off_t)0);
    bool is_script = strncmp(head.text, "#!", 2) == 0;
    enum obstacle obstacle = OBSTACLE_NONE;
    if (!is_script && gains_privilege(file, &status))
        obstacle = OBSTACLE_PRIVILEGED;
    else if (size >= (long)sizeof head.header && memcmp(head.text, ELFMAG, SELFMAG) == 0)
        obstacle = head.header.e_ident[EI_CLASS] != ELFCLASS64 ||
                           head.header.e_machine != __ehdr_start.e_machine
                       ? OBSTACLE_FOREIGN
                       : loader_obstacle(file, &head.header, path);
    if (*path && file >= 0)
        syscall(SYS_close, file);
    if (!is_script || depth == DEEPEST_SCRIPT)
        return obstacle;
    char *interpreter = head.text + 2 + strspn(head.text + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return obstacle_of(AT_FDCWD, interpreter, depth + 1);
}

enum obstacle executable_obstacle(int directory, const char *path) {
    return obstacle_of(directory, path, 0);
}

enum obstacle executable_obstacle_on_path(const char *name, const char *search_path) {
    char path[PATH_MAX / 4];
    if (strchr(name, '/'))
        return executable_obstacle(AT_FDCWD, name);
    for (const char *at = search_path ? search_path : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        if (snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", name) <
                (int)sizeof path &&
            access(path, X_OK) == 0)
            return executable_obstacle(AT_FDCWD, path);
        if (!*(at += length))
            return OBSTACLE_NONE;
    }
}

const char *obstacle_text(enum obstacle obstacle) {
    switch (obstacle) {
    case OBSTACLE_STATIC:
        return "it is linked statically";
    case OBSTACLE_PRIVILEGED:
        return "it is setuid or has other privileges";
    case OBSTACLE_FOREIGN:
        return "it is a 32-bit program, or one for another processor";
    case OBSTACLE_OTHER_LIBC:
        return "its C library is not glibc";
    case OBSTACLE_NO_SHIM:
        return "cutrace's library cannot be reached from where it ran";
    case OBSTACLE_OTHER_USER:
        return "it went on as another user, who cannot write to the trace";
    default:
        return "it was started with an environment that lacks cutrace's variables";
    }
}
