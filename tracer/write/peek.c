#include "tracer/write/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { DEEPEST_STACK_BYTES = 64 << 20, PROBES_A_CALL = 16, TEXT_STEP_BYTES = 256 };

THREAD_LOCAL struct live_range known_stack;
// A frame at or below this is on another stack.
static THREAD_LOCAL uintptr_t stack_floor;

// Older sandboxes and emulators refuse process_vm_writev.
static bool copy_through_pipe(char *to, const struct iovec *parts, size_t count) {
    int ends[2];
    if (syscall(SYS_pipe2, ends, O_CLOEXEC | O_NONBLOCK) != 0)
        return false;
    bool is_whole = true;
    for (const struct iovec *part = parts; part < parts + count; part++) {
        for (size_t done = 0; is_whole && done < part->iov_len; done += PEEK_PAGE_BYTES) {
            long size = (long)MIN(part->iov_len - done, PEEK_PAGE_BYTES);
            is_whole = syscall(SYS_write, ends[1], (char *)part->iov_base + done, size) == size &&
                       syscall(SYS_read, ends[0], to, size) == size;
            to += size;
        }
    }
    syscall(SYS_close, ends[0]);
    syscall(SYS_close, ends[1]);
    return is_whole;
}

// Writing to ourselves, and not reading from ourselves, makes the kernel pin only the destination.
// The id is asked for each time: one that a raw fork had made stale would name the parent.
bool peek_parts(void *to, const struct iovec *parts, size_t count) {
    static bool is_refused;
    struct iovec whole = {to, 0};
    for (size_t i = 0; i < count; i++)
        whole.iov_len += parts[i].iov_len;
    if (!__atomic_load_n(&is_refused, __ATOMIC_RELAXED)) {
        long copied = syscall(SYS_process_vm_writev, syscall(SYS_gettid), parts, count, &whole,
                              (size_t)1, (size_t)0);
        if (copied >= 0 || errno == EFAULT || errno == EINVAL || errno == ENOMEM)
            return copied == (long)whole.iov_len;
        __atomic_store_n(&is_refused, true, __ATOMIC_RELAXED);
    }
    return copy_through_pipe(to, parts, count);
}

bool peek(void *to, const void *from, size_t size) {
    return (uintptr_t)from >= PEEK_PAGE_BYTES &&
           (!size || peek_parts(to, &(struct iovec){(void *)from, size}, 1));
}

static uintptr_t page_end(uintptr_t address) {
    return (address | (PEEK_PAGE_BYTES - 1)) + 1;
}

bool peek_probe(const void *start, size_t size) {
    struct iovec probes[PROBES_A_CALL];
    char bytes[PROBES_A_CALL];
    uintptr_t at = (uintptr_t)start;
    uintptr_t end = at + size;
    bool is_readable = end >= at && page_end(end) > end;
    while (is_readable && at < end) {
        size_t count = 0;
        for (; count < PROBES_A_CALL && at < end; at = page_end(at))
            probes[count++] = (struct iovec){(void *)at, 1};
        is_readable = peek_parts(bytes, probes, count);
    }
    return is_readable;
}

// The first thread's stack ends with what the kernel put there, and any other's with its control
// block. Below a stack lies a gap or a guard page, so a frame with none above it is on that stack.
struct live_range live_stack_find(uintptr_t frame) {
    if (!known_stack.end) {
        uintptr_t top = syscall(SYS_gettid) == getpid() ? getauxval(AT_RANDOM)
                                                        : (uintptr_t)__builtin_thread_pointer();
        stack_floor = top > DEEPEST_STACK_BYTES ? top - DEEPEST_STACK_BYTES : 0;
        known_stack.start = top;
        __atomic_store_n(&known_stack.end, top, __ATOMIC_RELEASE);
    }
    if (frame > stack_floor && frame < known_stack.start) {
        if (peek_probe((void *)frame, known_stack.start - frame)) {
            known_stack.start = page_end(frame) - PEEK_PAGE_BYTES;
            return (struct live_range){frame, known_stack.end};
        }
        stack_floor = page_end(frame);
    }
    return (struct live_range){frame, page_end(frame)};
}

bool peek_text(struct live_range live, char *to, const char *from, size_t size) {
    size_t length = 0;
    while (length + 1 < size) {
        const char *at = from + length;
        size_t step = MIN(size - 1 - length, page_end((uintptr_t)at) - (uintptr_t)at);
        step = MIN(step, length + TEXT_STEP_BYTES);
        if (!peek_unless_live(live, to + length, at, step))
            break;
        if (memchr(to + length, '\0', step))
            return true;
        length += step;
    }
    to[length] = '\0';
    return length > 0;
}

bool peek_through(const void *window, uint64_t address, void *bytes, size_t size) {
    struct peek_window *held = (struct peek_window *)window;
    if (address - held->start >= held->size || size > held->size - (address - held->start)) {
        size_t ahead = MIN(PEEK_WINDOW_BYTES, page_end(address) - address);
        if (size > ahead)
            return peek(bytes, (const void *)address, size);
        held->start = address;
        held->size = peek(held->bytes, (const void *)address, ahead) ? ahead : 0;
        if (!held->size)
            return false;
    }
    memcpy(bytes, held->bytes + (address - held->start), size);
    return true;
}
