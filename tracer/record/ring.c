#include "tracer/record/ring.h"

#include "tracer/format/liveness.h"
#include "tracer/record/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <unistd.h>

// Files are handled with bare system calls, because libc's are cancellation points.

static struct {
    struct ring_header *header;
    struct ring_slot *slots[MAX_STREAMS];
    const char *trace_directory;
    char path[PATH_MAX], link[PATH_MAX], raw_path[PATH_MAX], data_path[PATH_MAX];
} ring;

static void stop(int error) {
    if (ring.header && __atomic_exchange_n(&ring.header->stop_errno, error, __ATOMIC_RELAXED))
        return;
    char line[160];
    int length = snprintf(line, sizeof line, "cutrace: recording of process %d stopped: %s\n",
                          getpid(), strerror(error));
    syscall(SYS_write, STDERR_FILENO, line, length);
}

static int open_file(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

// Growing a file past the limit would kill the program with SIGXFSZ.
static bool may_grow_to(uint64_t size) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || size <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

// The blocks are allocated first: a store to a hole on a full disk would raise SIGBUS.
static void *map_more(int flags, off_t offset, size_t size) {
    void *memory = MAP_FAILED;
    int file = open_file(ring.path, O_RDWR | flags);
    if (file >= 0 && may_grow_to((uint64_t)offset + size) &&
        (syscall(SYS_fallocate, file, 0, offset, size) == 0 ||
         (errno == EOPNOTSUPP && ftruncate(file, offset + (off_t)size) == 0)))
        memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
    if (memory == MAP_FAILED)
        stop(errno);
    if (file >= 0)
        syscall(SYS_close, file);
    return memory == MAP_FAILED ? NULL : memory;
}

// Returns zero or an errno.
static int append(const char *path, const struct iovec parts[2]) {
    size_t size = parts[0].iov_len + parts[1].iov_len;
    struct stat status;
    int file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
    if (file < 0)
        return errno;
    errno = ENOSPC; // the reason for a short write
    // Other threads may append before this one does.
    bool is_whole = fstat(file, &status) == 0 &&
                    may_grow_to((uint64_t)status.st_size + size * ring.header->streams) &&
                    syscall(SYS_writev, file, parts, 2) == (long)size;
    int error = is_whole ? 0 : errno;
    syscall(SYS_close, file);
    return error;
}

bool ring_create(const char *trace_directory, const char *ring_directory, uint64_t launcher) {
    struct utsname system;
    char name[128];
    uname(&system);
    snprintf(name, sizeof name, "%s-%d-%" PRIx64, system.nodename, getpid(), clock_monotonic_ns());
    snprintf(ring.path, PATH_MAX, "%s/%s" RING_SUFFIX, ring_directory, name);
    snprintf(ring.link, PATH_MAX, "%s/%s" RING_SUFFIX, trace_directory, name);
    snprintf(ring.raw_path, PATH_MAX, "%s/%s" RAW_SUFFIX, trace_directory, name);
    snprintf(ring.data_path, PATH_MAX, "%s/%s" DATA_SUFFIX, trace_directory, name);
    ring.trace_directory = trace_directory;
    ring.header = map_more(O_CREAT | O_EXCL, 0, PAGE_BYTES);
    if (!ring.header)
        return false;
    if (strcmp(ring.path, ring.link) != 0 && symlink(ring.path, ring.link) != 0)
        stop(errno);
    liveness_identify(ring.header);
    ring.header->version = TRACE_VERSION;
    ring.header->launcher = launcher;
    __atomic_store_n(&ring.header->magic, RING_MAGIC, __ATOMIC_RELEASE);
    return true;
}

void ring_forget(void) {
    if (!ring.header)
        return;
    // The header is shared with the parent, whose count of streams may have grown since.
    for (size_t i = 0; i < MAX_STREAMS && ring.slots[i]; i++) {
        munmap(ring.slots[i], sizeof(struct ring_slot));
        ring.slots[i] = NULL;
    }
    munmap(ring.header, PAGE_BYTES);
    ring.header = NULL;
}

void ring_discard(void) {
    unlink(ring.path);
    unlink(ring.link);
    unlink(ring.raw_path);
    // Destructors may still run, and must not bring the files back or complain.
    ring.header->stop_errno = ECANCELED;
}

void ring_store_api(const struct api *api) {
    static char path[PATH_MAX];
    static char partial[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/" API_PREFIX "%016" PRIx64, ring.trace_directory, api->hash);
    snprintf(partial, sizeof partial, "%s.api", ring.raw_path);
    if (access(path, F_OK) == 0)
        return;
    int error = append(partial, (struct iovec[]){{(void *)api, api->size}, {0}});
    if (error || rename(partial, path) != 0) {
        stop(error ? error : errno);
        unlink(partial);
    }
}

bool ring_store_blob(uint64_t id, const void *bytes, size_t size) {
    struct blob_header header = {id, size};
    return ring.header && !ring.header->stop_errno &&
           append(ring.data_path,
                  (struct iovec[]){{&header, sizeof header}, {(void *)bytes, size}}) == 0;
}

static void open_chunk(struct stream *stream, struct chunk *chunk, uint64_t sequence) {
    // A reader checks the sequence after it has copied a chunk, so that changes before all else.
    __atomic_store_n(&chunk->header.sequence, UINT64_MAX, __ATOMIC_SEQ_CST);
    struct clock_pair now = clock_read_both();
    chunk->header = (struct chunk_header){UINT64_MAX, now, stream->calls, .tid = stream->tid,
                                          .depth = stream->depth};
    __atomic_store_n(&chunk->header.sequence, sequence, __ATOMIC_RELEASE);
    stream->chunk = chunk;
    stream->cursor = chunk->records;
    stream->limit = chunk->records + sizeof chunk->records - RECORD_MAX_BYTES;
    // So that a chunk can be read without those before it.
    stream_set_thread(stream, stream->tid, stream->ticks);
}

bool stream_open(struct stream *stream) {
    if (!ring.header || ring.header->stop_errno)
        return false;
    uint32_t index = ring.header->streams;
    if (index == MAX_STREAMS) {
        stop(EMFILE);
        return false;
    }
    off_t offset = PAGE_BYTES + (off_t)(index * sizeof(struct ring_slot));
    ring.slots[index] = map_more(0, offset, sizeof(struct ring_slot));
    if (!ring.slots[index])
        return false;
    // Read-ahead would fill the page cache with the parts that a short run never touches.
    madvise(ring.slots[index], sizeof(struct ring_slot), MADV_RANDOM);
    *stream = (struct stream){.slot = ring.slots[index], .index = index, .ticks = clock_ticks()};
    open_chunk(stream, &stream->slot->chunks[0], 0);
    __atomic_store_n(&ring.header->streams, index + 1, __ATOMIC_RELEASE);
    return true;
}

// Makes sure that the chunk about to be reused is in a file. The launcher may be saving it too:
// readers take either copy.
static bool save_oldest(struct stream *stream, uint64_t sequence) {
    struct ring_slot *slot = stream->slot;
    uint64_t saved = __atomic_load_n(&slot->saved, __ATOMIC_ACQUIRE);
    if (sequence < saved + RING_CHUNKS)
        return true;
    struct chunk *chunk = &slot->chunks[saved % RING_CHUNKS];
    struct block_header block = {BLOCK_MAGIC,   BLOCK_CHUNK,        false,
                                 stream->index, chunk->header.used, chunk->header};
    int error = append(ring.raw_path,
                       (struct iovec[]){{&block, sizeof block}, {chunk->records, block.stored}});
    if (error)
        stop(error);
    else
        __atomic_compare_exchange_n(&slot->saved, &saved, saved + 1, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_SEQ_CST);
    return !error;
}

void stream_next_chunk(struct stream *stream) {
    uint64_t next = stream->slot->current + 1;
    if (ring.header->stop_errno || !save_oldest(stream, next)) {
        // What is in the ring stays. Writers go on, all into one chunk that nobody reads.
        static struct chunk nowhere;
        stream->chunk = &nowhere;
        stream->cursor = stream->limit = nowhere.records;
        return;
    }
    open_chunk(stream, &stream->slot->chunks[next % RING_CHUNKS], next);
    __atomic_store_n(&stream->slot->current, next, __ATOMIC_RELEASE);
}

void stream_set_thread(struct stream *stream, uint32_t tid, uint64_t ticks) {
    struct thread_record *record = (struct thread_record *)stream_reserve(stream);
    record->tid = stream->tid = tid;
    record->ticks = stream->ticks = ticks;
    stream_commit(stream, RECORD_THREAD, 0, (uint8_t *)(record + 1));
}
