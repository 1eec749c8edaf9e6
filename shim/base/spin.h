// A lock for work that is short, and in which the thread is quiet.
#pragma once

#include <sched.h>
#include <stdbool.h>

struct spin {
    bool is_held;
};

static inline bool spin_try(struct spin *lock) {
    return !__atomic_exchange_n(&lock->is_held, true, __ATOMIC_ACQUIRE);
}

static inline void spin_lock(struct spin *lock) {
    while (__builtin_expect(!spin_try(lock), 0))
        sched_yield();
}

static inline void spin_unlock(struct spin *lock) {
    __atomic_store_n(&lock->is_held, false, __ATOMIC_RELEASE);
}
