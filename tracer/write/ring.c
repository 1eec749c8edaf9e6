#include "tracer/write/ring.h"

#include "tracer/format/disk.h"
#include "tracer/format/incident.h"
#include "tracer/format/liveness.h"
#include "tracer/format/raw.h"
#include "tracer/write/clock.h"
#include "tracer/write/files.h"
#include "tracer/write/unattended.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { CHUNKS_A_WRITE = RING_CHUNKS - 1, MOST_RAW_FILE_BYTES = 4 << 20 };

static struct {
    const struct ring_settings *settings;
    struct ring_header *header;
    struct ring_slot *slots[MAX_TRACKS];
    int error; // why recording stopped, or never began
    bool has_complained;
    uint64_t blob_bytes;
    char stem[PATH_MAX - 16], path[PATH_MAX], link[PATH_MAX], data_path[PATH_MAX];
} ring;

// A run says it once. Where the trace is gone, that falls to the first process or to the launcher.
void ring_complain(void) {
    if (!ring.error || __atomic_exchange_n(&ring.has_complained, true, __ATOMIC_RELAXED))
        return;
    int refusal = incident_add(&ring.settings->destination,
                               &(struct incident){INCIDENT_UNRECORDED, ring.error, .program = ""});
    if (refusal == EEXIST || (refusal && refusal != EACCES && !ring.settings->is_first))
        return;
    say("recording of process %d stopped: %s", getpid(), strerror(ring.error));
    if (ring.header)
        ring.header->has_complained = true;
}

static void stop(int error) {
    int none = 0;
    if (!__atomic_compare_exchange_n(&ring.error, &none, error, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED) ||
        !ring.header)
        return;
    __atomic_store_n(&ring.header->stop_errno, error, __ATOMIC_RELAXED);
    if (ring.header->worth == WORTH_KEEPING)
        ring_complain();
}

static bool is_recording(void) {
    return ring.header && !__atomic_load_n(&ring.error, __ATOMIC_RELAXED);
}

static uint64_t own_bytes(void) {
    return stored_bytes(ring.header) + __atomic_load_n(&ring.blob_bytes, __ATOMIC_RELAXED);
}

static void *map_more(int flags, off_t offset, size_t size) {
    void *memory = file_map_more(ring.path, flags, offset, size);
    if (!memory)
        stop(errno);
    return memory;
}

struct ring_header *ring_create(const struct ring_settings *settings,
                                struct track_writer *catalog) {
    char name[STEM_BYTES];
    const char *trace = settings->destination.directory;
    // The launcher removes its directory when it ends, and the program's children may outlive it.
    const char *local = access(settings->ring_directory, F_OK) ? trace : settings->ring_directory;
    size_t length = name_of_process(name, getpid(), settings->destination.tag);
    snprintf(name + length, sizeof name - length, "%" PRIx64, clock_monotonic_ns());
    snprintf(ring.path, PATH_MAX, "%s/%s" RING_SUFFIX, local, name);
    snprintf(ring.stem, sizeof ring.stem, "%s/%s", trace, name);
    snprintf(ring.link, PATH_MAX, "%s" RING_SUFFIX, ring.stem);
    snprintf(ring.data_path, PATH_MAX, "%s" DATA_SUFFIX, ring.stem);
    ring.settings = settings;
    ring.error = 0;
    ring.header = map_more(O_CREAT | O_EXCL, 0, PAGE_BYTES);
    if (ring.header && strcmp(ring.path, ring.link) != 0 && symlink(ring.path, ring.link) != 0)
        stop(errno);
    if (!track_open(catalog)) {
        ring_discard();
        return NULL;
    }
    const char *slash = strrchr(settings->program, '/');
    snprintf(ring.header->program, sizeof ring.header->program, "%s",
             slash ? slash + 1 : settings->program);
    liveness_identify(ring.header, getpid());
    ring.header->version = TRACE_VERSION;
    ring.header->packer =
        settings->packer && process_state(settings->packer) ? settings->packer : 0;
    ring.header->max_bytes = disk_limit_size(trace, settings->max_bytes);
    __atomic_store_n(&ring.header->magic, RING_MAGIC, __ATOMIC_RELEASE);
    return ring.header;
}

void ring_forget(void) {
    if (!ring.header)
        return;
    // The header is shared with the parent, whose count of tracks may have grown since.
    for (size_t i = 0; i < MAX_TRACKS && ring.slots[i]; i++) {
        file_unmap(ring.slots[i], sizeof(struct ring_slot));
        ring.slots[i] = NULL;
    }
    file_unmap(ring.header, PAGE_BYTES);
    ring.header = NULL;
}

void ring_discard(void) {
    unlink(ring.path);
    unlink(ring.link);
    for (uint64_t i = 0; ring.slots[CATALOG_TRACK] && i <= ring.slots[CATALOG_TRACK]->current_raw;
         i++) {
        raw_path(ring.path, ring.stem, CATALOG_TRACK, i);
        unlink(ring.path);
    }
    // For a packer that has it mapped.
    if (ring.header)
        ring.header->stop_errno = ECANCELED;
    ring_forget();
}

void ring_store_api(const struct api *api) {
    static char path[PATH_MAX];
    static char partial[PATH_MAX + 8];
    snprintf(path, sizeof path, "%s/" API_PREFIX "%016" PRIx64,
             ring.settings->destination.directory, api->hash);
    snprintf(partial, sizeof partial, "%s.api", ring.stem);
    if (!is_recording() || access(path, F_OK) == 0)
        return;
    int error = file_append(partial, &(struct iovec){(void *)api, api->size}, 1, 1, own_bytes());
    if (error || rename(partial, path) != 0) {
        stop(error ? error : errno);
        unlink(partial);
    }
}

bool ring_store_blob(uint64_t id, const void *bytes, size_t size) {
    struct blob_header header = {id, size};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)bytes, size}};
    __atomic_add_fetch(&ring.blob_bytes, size, __ATOMIC_RELAXED);
    return is_recording() &&
           file_append(ring.data_path, parts, 2, ring.header->tracks, own_bytes()) == 0;
}

static void open_chunk(struct track_writer *track, struct chunk *chunk, uint64_t sequence) {
    // A reader checks the sequence after it has copied a chunk, so that changes before all else.
    __atomic_store_n(&chunk->header.sequence, UINT64_MAX, __ATOMIC_SEQ_CST);
    struct clock_pair now = clock_read_both();
    struct chunk_header header = {0, now, track->calls, .tid = track->tid,
                                  .began_back = track->depth ? ++track->chunks_in_call : 0};
    memcpy((char *)chunk + sizeof sequence, (char *)&header + sizeof sequence,
           sizeof header - sizeof sequence);
    __atomic_store_n(&chunk->header.sequence, sequence, __ATOMIC_RELEASE);
    track->chunk = chunk;
    track->cursor = chunk->records;
    track->limit = chunk->records + sizeof chunk->records - RECORD_MAX_BYTES;
    // So that a chunk can be read without those before it.
    track_set_thread(track, track->tid, track->ticks);
}

bool track_open(struct track_writer *track) {
    if (!is_recording())
        return false;
    uint32_t index = ring.header->tracks;
    if (index == MAX_TRACKS) {
        stop(EMFILE);
        return false;
    }
    off_t offset = PAGE_BYTES + (off_t)(index * sizeof(struct ring_slot));
    ring.slots[index] = map_more(0, offset, sizeof(struct ring_slot));
    if (!ring.slots[index])
        return false;
    memset(track, 0, offsetof(struct track_writer, scratch));
    track->slot = ring.slots[index];
    track->index = index;
    track->ticks = clock_ticks();
    open_chunk(track, &track->slot->chunks[0], 0);
    __atomic_store_n(&ring.header->tracks, index + 1, __ATOMIC_RELEASE);
    return true;
}

static uint64_t load(const uint64_t *shared) {
    return __atomic_load_n(shared, __ATOMIC_ACQUIRE);
}

static void begin_raw_file(struct track_writer *track) {
    track->raw_bytes = 0;
    __atomic_add_fetch(&track->slot->current_raw, 1, __ATOMIC_RELEASE);
}

// Keeps to --max-size when no packer does, by deleting the oldest raw file of the track that has
// most. Returns false if that is not enough.
static bool make_room(struct track_writer *track) {
    struct ring_header *header = ring.header;
    uint32_t tracks = __atomic_load_n(&header->tracks, __ATOMIC_ACQUIRE);
    while (!blocks_fit(header, 0)) {
        uint32_t fullest = CATALOG_TRACK;
        uint64_t most = 0;
        for (uint32_t i = CATALOG_TRACK + 1; i < tracks; i++) {
            uint64_t first = load(&ring.slots[i]->first_raw);
            uint64_t files = load(&ring.slots[i]->current_raw) - first;
            fullest = files > most ? i : fullest;
            most = MAX(most, files);
        }
        uint64_t oldest = load(&ring.slots[fullest]->first_raw);
        if (most && oldest < load(&ring.slots[fullest]->current_raw)) {
            raw_path(track->scratch, ring.stem, fullest, oldest);
            raw_remove(header, ring.slots[fullest], track->scratch, oldest);
        } else if (track->raw_bytes) {
            begin_raw_file(track);
        } else {
            return false;
        }
    }
    return true;
}

// Makes sure that the chunk about to be reused is in a file. The packer may be saving it too:
// readers take either copy.
static bool save_oldest(struct track_writer *track, uint64_t sequence) {
    struct ring_slot *slot = track->slot;
    uint64_t saved = load(&slot->saved);
    if (sequence < saved + RING_CHUNKS || slot->is_window)
        return true;
    struct block_header blocks[CHUNKS_A_WRITE];
    struct iovec parts[2 * CHUNKS_A_WRITE];
    size_t size = 0;
    for (size_t i = 0; i < CHUNKS_A_WRITE; i++) {
        struct chunk *chunk = &slot->chunks[(saved + i) % RING_CHUNKS];
        blocks[i] = (struct block_header){BLOCK_MAGIC,  BLOCK_CHUNK,        ENCODING_PLAIN,
                                          track->index, chunk->header.used, chunk->header};
        parts[2 * i] = (struct iovec){&blocks[i], sizeof *blocks};
        parts[2 * i + 1] = (struct iovec){chunk->records, chunk->header.used};
        size += sizeof *blocks + chunk->header.used;
    }
    __atomic_add_fetch(&ring.header->raw_bytes, size, __ATOMIC_RELAXED);
    int error = 0;
    if (track->index == CATALOG_TRACK || make_room(track)) {
        raw_path(track->scratch, ring.stem, track->index, slot->current_raw);
        error = file_append(track->scratch, parts, 2 * CHUNKS_A_WRITE, 1, own_bytes());
        track->raw_bytes += size;
    } else {
        __atomic_sub_fetch(&ring.header->raw_bytes, size, __ATOMIC_RELAXED);
    }
    if (error) {
        stop(error);
        return false;
    }
    if (track->raw_bytes <= size && ring.header->worth == WORTH_KEEPING)
        unattended_check(ring.header, ring.link);
    if (track->raw_bytes >= MIN(MOST_RAW_FILE_BYTES, ring.header->max_bytes / 64))
        begin_raw_file(track);
    for (uint64_t end = saved + CHUNKS_A_WRITE;
         saved < end && !__atomic_compare_exchange_n(&slot->saved, &saved, end, false,
                                                     __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);)
        ;
    return true;
}

void track_next_chunk(struct track_writer *track) {
    uint64_t next = track->slot->current + 1;
    if (!is_recording() || !save_oldest(track, next)) {
        // What is in the ring stays. Writers go on, all into one chunk that nobody reads.
        static struct chunk nowhere;
        track->chunk = &nowhere;
        track->cursor = track->limit = nowhere.records;
        return;
    }
    open_chunk(track, &track->slot->chunks[next % RING_CHUNKS], next);
    __atomic_store_n(&track->slot->current, next, __ATOMIC_RELEASE);
}

void track_set_thread(struct track_writer *track, uint32_t tid, uint64_t ticks) {
    struct thread_record *record = (struct thread_record *)track_reserve(track);
    record->tid = track->tid = tid;
    record->ticks = track->ticks = ticks;
    track_commit(track, RECORD_THREAD, 0, (uint8_t *)(record + 1));
}
