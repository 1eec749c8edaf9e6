#include <signal.h>
#include <unistd.h>

// The same on every processor.
enum { CLOSE_RANGE_CALL = 436 };

#define NAME(name) [SIG##name] = #name

const char *sigabbrev_np(int number) {
    static const char *const names[NSIG] = {
        NAME(HUP),  NAME(INT),  NAME(QUIT), NAME(ILL),  NAME(TRAP), NAME(ABRT), NAME(BUS),
        NAME(FPE),  NAME(KILL), NAME(USR1), NAME(SEGV), NAME(USR2), NAME(PIPE), NAME(ALRM),
        NAME(TERM), NAME(XCPU), NAME(XFSZ), NAME(PROF), NAME(PWR),  NAME(SYS),
    };
    return number > 0 && number < NSIG ? names[number] : NULL;
}

int close_range(unsigned fd, unsigned max_fd, int flags) {
    return (int)syscall(CLOSE_RANGE_CALL, fd, max_fd, flags);
}

void closefrom(int lowfd) {
    if (close_range((unsigned)lowfd, ~0U, 0) != 0)
        for (long each = lowfd, end = sysconf(_SC_OPEN_MAX); each < end; each++)
            close((int)each);
}
