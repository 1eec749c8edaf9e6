#include "tracer/read/workers.h"

#include "tracer/read/each.h"

#include <sched.h>

// More would cost memory, and on a shared node other people's time, for little gain.
enum { MOST_WORKERS = 16 };

static int sharing;

// GLib's count takes no notice of a batch system's affinity mask.
static int core_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0
               ? MIN(CPU_COUNT(&allowed), MOST_WORKERS)
               : MOST_WORKERS;
}

struct shared {
    const GPtrArray *items;
    GFunc work;
    void *context;
    int next;
};

static void *take_items(void *data) {
    struct shared *shared = data;
    g_atomic_int_inc(&sharing);
    for (guint at; (at = (guint)g_atomic_int_add(&shared->next, 1)) < shared->items->len;)
        shared->work(shared->items->pdata[at], shared->context);
    g_atomic_int_add(&sharing, -1);
    return NULL;
}

void workers_share(const GPtrArray *items, GFunc work, void *context) {
    struct shared shared = {items, work, context, 0};
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    // At a limit on threads there are just fewer.
    for (GThread *thread; (int)threads->len + 1 < MIN(core_count(), (int)items->len) &&
                          (thread = g_thread_try_new("analysis", take_items, &shared, NULL));)
        g_ptr_array_add(threads, thread);
    take_items(&shared);
    FOR_EACH (GThread, thread, threads)
        g_thread_join(thread);
}

bool workers_are_idle(void) {
    return MAX(g_atomic_int_get(&sharing), 1) < core_count();
}
