#include "shim/progress/watcher.h"

#include "shim/base/program_libc.h"
#include "shim/progress/cuda.h"
#include "shim/progress/graph.h"
#include "shim/progress/idle.h"
#include "shim/progress/report.h"
#include "tracer/api/status.h"
#include "tracer/write/clock.h"

#include <linux/futex.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MS UINT64_C(1000000)

// The GPU stands still for over 2 ms before the driver notices a fault. Two looks must fall in
// that.
#define INTERVAL_NS (MS * 7 / 10)
// It sleeps at least this for each query, so that many streams cost no whole core.
#define NS_A_QUERY 2000
#define CALM_NS (20 * MS)
#define LINGER_NS (900 * MS)
#define DOZE_NS (100 * MS)

#define LONGEST_WAIT_NS (2000 * MS)

enum { AWAKE, ASLEEP, GONE };
int watcher_is_asleep = GONE;

static struct {
    struct spin lock; // for a round
    bool has_started, is_over, has_seen_work;
    int pauses;
    struct queue *queues;
    uint64_t queries; // in this round
} watcher;

static void sleep_for(uint64_t ns) {
    syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = (long)ns}, NULL);
}

// The holder may be waiting for a lock of the driver's that this thread has.
static bool take_turn(void) {
    uint64_t start = clock_monotonic_ns();
    while (!spin_try(&watcher.lock)) {
        if (clock_monotonic_ns() - start > LONGEST_WAIT_NS)
            return false;
        sleep_for(MS / 20);
    }
    return true;
}

// Moves the head to the first entry that has not finished. Returns a status other than "not ready".
static int find_head(struct queue *queue, uint64_t tail) {
    uint64_t low = queue->head;
    uint64_t high = tail;
    int status = 0;
    // Most often everything has finished, or nothing.
    for (unsigned tries = 0; low != high && !status; tries++, watcher.queries++) {
        uint64_t at = tries == 0 ? high - 1 : tries == 1 ? low : low + (high - low) / 2;
        status = cuda.query_event(queue_entry(queue, at)->event);
        if (status == STATUS_NOT_READY) {
            high = at;
            status = 0;
        } else if (!status) {
            low = at + 1;
        }
    }
    queue_advance(queue, low);
    return status;
}

static void look_at(struct queue *queue) {
    struct context *context = queue->context;
    struct sighting *sighting = &queue->sighting;
    uint64_t tail = queue_tail(queue);
    uint64_t head = queue->head;
    int status = context->is_dead ? STATUS_CONTEXT_DESTROYED : context->fault;
    status = status ? status : find_head(queue, tail);
    if (status && status_is_device_fault(API_DRIVER, status)) {
        context->fault = status;
        if (head != queue->head)
            sighting->since = 0;
        return;
    }
    if (status)
        queue_advance(queue, tail);
    // A question may wait long for the driver's lock, and is answered after that.
    uint64_t now = clock_monotonic_ns();
    bool is_busy = queue->head != tail;
    uint64_t position = is_busy ? executable_position(queue_entry(queue, queue->head)->graph) : 0;
    if (head != queue->head || position != sighting->position) {
        report_moving(queue);
        sighting->since = 0;
        sighting->changed = now;
    }
    if (tail != sighting->tail || !sighting->changed)
        sighting->changed = now;
    sighting->tail = tail;
    sighting->position = position;
    sighting->seen = now;
    if (is_busy && !sighting->since)
        sighting->since = now;
    if (is_busy)
        report_if_stalled(queue);
}

// Returns whether there is no need to look again soon.
static bool make_round(void) {
    uint64_t unchanged_ns = UINT64_MAX;
    uint64_t waiting = 0;
    bool has_fault = false;
    for (struct queue *queue = queues_take_new(), *next; queue; queue = next) {
        next = queue->next;
        queue->next = watcher.queues;
        watcher.queues = queue;
    }
    watcher.queries = 0;
    watcher.has_seen_work |= watcher.queues != NULL;
    for (struct queue **link = &watcher.queues, *queue; (queue = *link);) {
        uint64_t now = clock_monotonic_ns();
        struct queue *next = queue->next;
        look_at(queue);
        if (queue->context->fault && !queue->context->asked)
            queue->context->asked = now;
        has_fault |= queue->context->fault && !queue->context->is_dead;
        if (!queue->context->fault) {
            bool has_more = queue_tail(queue) != queue->sighting.tail;
            unchanged_ns =
                MIN(unchanged_ns, has_more ? 0 : now - MIN(queue->sighting.changed, now));
            waiting += queue->sighting.tail - queue->head;
        }
        bool is_idle =
            queue->head == queue->sighting.tail && now > queue->sighting.changed + DOZE_NS;
        if (is_idle && queue_close(queue))
            *link = next;
        else
            link = &queue->next;
    }
    for (struct queue *queue = watcher.queues; has_fault && queue; queue = queue->next)
        if (queue->context->fault && !queue->context->is_dead)
            report_at_fault(queue);
    // A lone entry needs no watching: if there is a fault, it is the only one that can have caused
    // it.
    return waiting <= 1 && unchanged_ns > CALM_NS;
}

static bool is_paused(void) {
    return __atomic_load_n(&watcher.pauses, __ATOMIC_SEQ_CST);
}

// Returns false if the thread is to end, so that it never keeps an idle process alive.
static bool doze(void) {
    bool is_idle = !watcher.queues;
    if (__atomic_exchange_n(&watcher.has_seen_work, false, __ATOMIC_RELAXED))
        idle_end();
    bool stays = !is_idle || idle_look();
    syscall(SYS_futex, &watcher_is_asleep, FUTEX_WAIT_PRIVATE, ASLEEP,
            &(struct timespec){.tv_nsec = is_idle ? LINGER_NS : DOZE_NS});
    return stays || !__atomic_compare_exchange_n(&watcher_is_asleep, &(int){ASLEEP}, GONE, false,
                                                 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static void *watch(void *unused) {
    thread_begin_quiet();
    cuda_relax();
    for (bool is_ready_to_doze = false; !__atomic_load_n(&watcher.is_over, __ATOMIC_RELAXED);) {
        bool are_calm = false;
        if (!is_paused() && spin_try(&watcher.lock)) {
            are_calm = !is_paused() && make_round();
            spin_unlock(&watcher.lock);
        }
        // It says so a round ahead, so that work which comes meanwhile is not missed.
        if (are_calm && is_ready_to_doze && !doze())
            break;
        if (!are_calm)
            sleep_for(MIN(MAX(INTERVAL_NS, watcher.queries * NS_A_QUERY), DOZE_NS));
        is_ready_to_doze = are_calm && !is_ready_to_doze;
        __atomic_store_n(&watcher_is_asleep, is_ready_to_doze ? ASLEEP : AWAKE, __ATOMIC_SEQ_CST);
    }
    return unused;
}

// The driver's own handlers were registered earlier, and so run later.
static void at_exit(int status, void *unused) {
    (void)status;
    (void)unused;
    watcher_pause();
}

bool watcher_wake(void) {
    idle_meet_thread();
    if (__atomic_exchange_n(&watcher_is_asleep, AWAKE, __ATOMIC_SEQ_CST) != GONE) {
        syscall(SYS_futex, &watcher_is_asleep, FUTEX_WAKE_PRIVATE, 1);
        return true;
    }
    if (!__atomic_exchange_n(&watcher.has_started, true, __ATOMIC_RELAXED))
        program_libc_at_exit(at_exit);
    return program_libc_start_thread(watch);
}

void watcher_stop(void) {
    __atomic_store_n(&watcher.is_over, true, __ATOMIC_RELAXED);
}

void watcher_pause(void) {
    __atomic_add_fetch(&watcher.pauses, 1, __ATOMIC_SEQ_CST);
    if (take_turn())
        spin_unlock(&watcher.lock);
}

void watcher_resume(void) {
    __atomic_sub_fetch(&watcher.pauses, 1, __ATOMIC_SEQ_CST);
}

static void make_round_in_program(void) {
    int capture_mode = cuda_relax();
    make_round();
    cuda_restore(capture_mode);
}

bool watcher_sees_idle(const struct context *context) {
    bool is_busy = true;
    for (uint64_t end = clock_monotonic_ns() + CALM_NS;
         is_busy && clock_monotonic_ns() < end && !is_paused() && take_turn();) {
        make_round_in_program();
        is_busy = false;
        for (const struct queue *queue = watcher.queues; queue; queue = queue->next)
            is_busy |= queue->context == context && queue->head != queue_tail(queue);
        spin_unlock(&watcher.lock);
        if (is_busy)
            sleep_for(INTERVAL_NS);
    }
    return !is_busy;
}

void watcher_report_fault(int status) {
    if (!take_turn())
        return;
    if (!is_paused()) {
        make_round_in_program();
        report_fault(status);
    }

    spin_unlock(&watcher.lock);
}

void watcher_forget(void) {
    memset(&watcher, 0, sizeof watcher);
    watcher_is_asleep = GONE;
    idle_forget();
}
