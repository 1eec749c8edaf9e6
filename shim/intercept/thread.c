#include "shim/intercept/thread.h"

#include "shim/base/lock.h"
#include "shim/base/process.h"
#include "shim/base/program_libc.h"
#include "tracer/write/clock.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((used)) THREAD_LOCAL struct thread *current_thread;
static THREAD_LOCAL bool is_quiet, is_refused;
static THREAD_LOCAL int saved_errno;

enum { PAUSE_NS = 50 * 1000, LONGEST_WAIT_NS = 100 * 1000 * 1000 };

static struct {
    struct ring_header *header;
    // Those of threads that ended, with their tracks, so that short threads do not grow the ring.
    struct thread *idle;
    uint32_t made, owned;
    uint64_t returns, returns_at_last_loss;
} pool;

static struct thread *make_thread(void) {
    struct thread *thread =
        mmap(NULL, sizeof *thread, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (thread != MAP_FAILED && track_open(&thread->track)) {
        pool.made++;
        return thread;
    }
    if (thread != MAP_FAILED)
        munmap(thread, sizeof *thread);
    return NULL;
}

// Half of the tracks are kept for lending.
static struct thread *take_thread(bool *are_all_in_use) {
    *are_all_in_use = false;
    if (!process_lock())
        return NULL;
    struct thread *thread = pool.idle;
    pool.header = pool.header ? pool.header : process_begin_calls();
    if (thread)
        pool.idle = thread->next_idle;
    else if (pool.header && pool.made == most_tracks(pool.header))
        *are_all_in_use = true;
    else if (!pool.header || !(thread = make_thread()))
        is_refused = true;
    if (thread) {
        thread->is_borrowed = current_thread || pool.owned >= most_tracks(pool.header) / 2;
        pool.owned += !thread->is_borrowed;
    }
    process_unlock();
    return thread;
}

// The borrowers may be waiting for this very thread, so it waits only as long as they make
// progress, and not again until they do.
static struct thread *wait_for_thread(void) {
    bool are_all_in_use;
    struct thread *thread;
    uint64_t returns = 0;
    uint64_t since_ns = 0;
    while (!(thread = take_thread(&are_all_in_use)) && are_all_in_use) {
        uint64_t now = __atomic_load_n(&pool.returns, __ATOMIC_RELAXED) + 1;
        since_ns = now == returns ? since_ns : clock_monotonic_ns();
        returns = now;
        if (now == __atomic_load_n(&pool.returns_at_last_loss, __ATOMIC_RELAXED) ||
            clock_monotonic_ns() - since_ns > LONGEST_WAIT_NS) {
            __atomic_store_n(&pool.returns_at_last_loss, now, __ATOMIC_RELAXED);
            if (__atomic_fetch_add(&pool.header->lost_calls, 1, __ATOMIC_RELAXED) == 0)
                pool.header->first_lost_ticks = clock_ticks();
            break;
        }
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    }
    return thread;
}

struct thread *thread_attach(void) {
    if (is_quiet || is_refused)
        return NULL;

    struct thread *thread = wait_for_thread();
    if (!thread)
        return NULL;
    thread->depth = 0;
    thread->busy = NULL;
    thread->solver.calls_left = 0;
    thread->interrupted = current_thread;
    track_abandon_calls(&thread->track, 0);
    thread->counted = thread->track.slot->counted;
    thread->held_error_text[0] = '\0';
    track_set_thread(&thread->track, (uint32_t)syscall(SYS_gettid), clock_ticks());
    if (!thread->is_borrowed)
        program_libc_watch_thread(thread, thread_release);
    return current_thread = thread;
}

void thread_release(void *state) {
    struct thread *thread = state;
    current_thread = thread->interrupted;
    if (!process_lock())
        return;
    pool.owned -= !thread->is_borrowed;
    __atomic_add_fetch(&pool.returns, 1, __ATOMIC_RELAXED);
    thread->next_idle = pool.idle;
    pool.idle = thread;
    process_unlock();
}

void thread_after_fork(void) {
    memset(&pool, 0, sizeof pool);
    current_thread = NULL;
    is_refused = false;
    program_libc_forget_thread();
}

bool thread_any_has_called(void) {
    return __atomic_load_n(&pool.header, __ATOMIC_RELAXED) != NULL;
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
