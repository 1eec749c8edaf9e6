#include "cli/launcher/head_start.h"

#include <sys/resource.h>

// A turn is for about two million calls, which take a fifth of a second.
enum { CHUNKS_A_TURN = 2048, LOWEST_PRIORITY = 19 };

// A priority is a thread's, and cannot be raised again. So each turn has a thread of its own.
static void *take_turn(void *data) {
    struct head_start *head_start = data;
    setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
    follower_advance(head_start->follower, head_start->stems);
    g_atomic_int_set(&head_start->is_busy, false);
    return NULL;
}

static void join(struct head_start *head_start) {
    if (head_start->thread)
        g_thread_join(g_steal_pointer(&head_start->thread));
    g_clear_pointer(&head_start->stems, g_hash_table_unref);
}

void head_start_poll(struct head_start *head_start, const struct packer *packer) {
    if (packer_count_chunks(packer) - head_start->chunks < CHUNKS_A_TURN ||
        g_atomic_int_get(&head_start->is_busy))
        return;
    join(head_start);
    head_start->chunks = packer_count_chunks(packer);
    head_start->stems = packer_copy_stems(packer);
    head_start->is_busy = true;
    head_start->thread = g_thread_try_new("follower", take_turn, head_start, NULL);
    if (!head_start->thread)
        head_start->is_busy = false;
}

void head_start_end(struct head_start *head_start) {
    g_atomic_int_set(&head_start->follower->is_interrupted, true);
    join(head_start);
}
