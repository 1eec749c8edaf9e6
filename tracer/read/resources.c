#include "tracer/read/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    EXIT_UNREADABLE = 2,
    SPARE_DESCRIPTORS = 10, // for a directory, a library and its debug file, and a pipe or two
    MOST_HELD_FOR_SPEED = 256,
    ATTEMPTS = 200,
    STACK_BYTES = 512 << 10,
};

static int most_held = MOST_HELD_FOR_SPEED, held;

static _Noreturn void give_up(const char *what, const char *why) {
    fprintf(stderr, "cutrace: cannot read %s: %s\n", what, why);
    _exit(EXIT_UNREADABLE);
}

void exit_if_exhausted(const char *what) {
    if (errno == EMFILE || errno == ENFILE)
        give_up(what, "too many open files; raise ulimit -n");
    if (errno == ENOMEM)
        give_up(what, "cutrace itself is out of memory");
}

// GLib's only error that cutrace can meet is a failed allocation.
static void on_error(const char *domain, GLogLevelFlags level, const char *message, void *unused) {
    (void)domain, (void)level, (void)unused;
    errno = strstr(message, "allocat") ? ENOMEM : 0;
    exit_if_exhausted("the trace");
    give_up("the trace", message);
}

static void *allocate(size_t size) {
    void *memory = malloc(size);
    if (!memory)
        exit_if_exhausted("the trace");
    return memory;
}

// A stack that cannot grow later is a crash, and libdw takes much of it.
__attribute__((noinline)) static void grow_stack(void) {
    volatile char room[STACK_BYTES];
    room[0] = 0;
    (void)room[0];
}

void resources_prepare(void) {
    struct rlimit files = {0};
    int spare[SPARE_DESCRIPTORS];
    g_log_set_handler("GLib", G_LOG_LEVEL_ERROR | G_LOG_FLAG_FATAL | G_LOG_FLAG_RECURSION, on_error,
                      NULL);
    json_set_alloc_funcs(allocate, free);
    void *volatile trial = allocate(STACK_BYTES);
    free(trial);
    grow_stack();
    getrlimit(RLIMIT_NOFILE, &files);
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    for (size_t i = 0; i < SPARE_DESCRIPTORS; i++)
        if ((spare[i] = open("/", O_PATH | O_CLOEXEC)) < 0)
            exit_if_exhausted("the trace");
    most_held = (int)(MIN(files.rlim_cur, INT_MAX) - (rlim_t)spare[SPARE_DESCRIPTORS - 1]) / 2;
    for (size_t i = 0; i < SPARE_DESCRIPTORS; i++)
        close(spare[i]);
}

int open_for_reading(const char *path) {
    int file;
    // The other threads each hold one only for a moment.
    for (int i = 0; (file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0 && errno == EMFILE &&
                    i < ATTEMPTS;
         i++)
        g_usleep(1000);
    if (file < 0)
        exit_if_exhausted("a file");
    return file;
}

bool descriptor_reserve(bool is_urgent) {
    if (g_atomic_int_add(&held, 1) <
        (is_urgent ? most_held : MIN(most_held / 2, MOST_HELD_FOR_SPEED)))
        return true;
    descriptor_return();
    return false;
}

void descriptor_return(void) {
    g_atomic_int_add(&held, -1);
}
