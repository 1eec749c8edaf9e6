#include "shim/base/lock.h"

#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

static pid_t owner;
static void *holder;
static uint64_t holders_mask;

bool process_lock(void) {
    // A sandbox or an emulator may raise these in place of a system call.
    static const uint64_t held =
        ~(SIGNAL_BIT(SIGSYS) | SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGTRAP));
    void *self = __builtin_thread_pointer();
    uint64_t mask;
    if (getpid() != owner || __atomic_load_n(&holder, __ATOMIC_RELAXED) == self)
        return false;
    // Signals are let in between attempts, so that a holder on a stuck disk cannot keep them out.
    for (void *none = NULL;; none = NULL) {
        syscall(SYS_rt_sigprocmask, SIG_BLOCK, &held, &mask, sizeof mask);
        if (__atomic_compare_exchange_n(&holder, &none, self, false, __ATOMIC_ACQUIRE,
                                        __ATOMIC_RELAXED))
            break;
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
        sched_yield();
    }
    holders_mask = mask;
    return true;
}

void process_unlock(void) {
    uint64_t mask = holders_mask;
    __atomic_store_n(&holder, NULL, __ATOMIC_RELEASE);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

void process_lock_reset(void) {
    owner = getpid();
    holder = NULL;
}
