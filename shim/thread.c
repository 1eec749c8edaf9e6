#include "shim/thread.h"

#include "shim/process.h"
#include "shim/program_libc.h"
#include "tracer/record/clock.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((used)) THREAD_LOCAL struct thread *current_thread;
static THREAD_LOCAL bool is_quiet, is_refused;
static THREAD_LOCAL int saved_errno;

// Those of threads that ended, with their streams, so that short threads do not grow the ring.
static struct thread *idle;

static struct thread *take_thread(void) {
    struct thread *thread = idle;
    if (thread) {
        idle = thread->next_idle;
        return thread;
    }
    thread = mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread == MAP_FAILED)
        return NULL;
    if (process_open_stream(&thread->stream))
        return thread;
    munmap(thread, sizeof *thread);
    return NULL;
}

struct thread *thread_attach(void) {
    if (is_quiet || is_refused)
        return NULL;
    program_libc_register();
    if (!process_lock())
        return NULL;
    struct thread *thread = take_thread();
    process_unlock();
    is_refused = !thread;
    if (!thread)
        return NULL;
    thread->depth = 0;
    thread->busy = NULL;
    stream_abandon_calls(&thread->stream, 0);
    thread->counted = thread->stream.slot->counted;
    thread->held_error_text[0] = '\0';
    thread->readable.more = thread->more_readable;
    readable_forget(&thread->readable);
    stream_set_thread(&thread->stream, (uint32_t)syscall(SYS_gettid), clock_ticks());
    program_libc_watch_thread(thread);
    return current_thread = thread;
}

void thread_release(void *state) {
    struct thread *thread = state;
    current_thread = NULL;
    if (!process_lock())
        return;
    thread->next_idle = idle;
    idle = thread;
    process_unlock();
}

void thread_after_fork(void) {
    current_thread = idle = NULL;
    is_refused = false;
}

void thread_begin_quiet(void) {
    saved_errno = *program_errno();
    is_quiet = true;
    current_thread = NULL;
}

void thread_end_quiet(struct thread *thread) {
    current_thread = thread;
    is_quiet = false;
    *program_errno() = saved_errno;
}

bool thread_is_quiet(void) {
    return is_quiet;
}
