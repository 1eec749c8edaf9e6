#include "tracer/read/packer.h"

#include "tracer/format/liveness.h"
#include "tracer/format/raw.h"
#include "tracer/read/block.h"
#include "tracer/read/each.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum { API_LEVEL = 3, PACKS_IN_MAX_SIZE = 16, SURVEY_INTERVAL_US = 50 * 1000 };

struct source {
    char *ring_path, *stem; // the stem is the path in the trace, less its suffix
    struct ring_file ring;
    int file;                // the pack, while it is being appended to; or -1
    unsigned pack;           // its number
    uint64_t pack_bytes;
    bool is_foreign;
};

struct packer {
    char *trace_directory, *ring_directory;
    GHashTable *sources; // by file name
    gint64 surveyed_us;
    int error;
    struct chunk chunk;
};

static void free_source(void *data) {
    struct source *source = data;
    ring_file_unmap(&source->ring);
    g_free(source->ring_path);
    g_free(source->stem);
    g_free(source);
}

struct packer *packer_new(const char *trace_directory, const char *ring_directory) {
    struct packer *packer = g_new0(struct packer, 1);
    packer->trace_directory = g_strdup(trace_directory);
    packer->ring_directory = g_strdup(ring_directory);
    packer->sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_source);
    return packer;
}

static void close_pack(struct packer *packer, struct source *source) {
    if (source->file >= 0 && close(source->file) != 0 && !packer->error)
        packer->error = errno;
    source->file = -1;
}

static char *pack_path(const struct source *source, unsigned number) {
    return number ? g_strdup_printf("%s" PART_MARK "%u" PACK_SUFFIX, source->stem, number)
                  : g_strconcat(source->stem, PACK_SUFFIX, NULL);
}

// Appends `packer->chunk`. After one failure nothing more is written, and so nothing is deleted.
static bool append(struct packer *packer, struct source *source, enum block_kind kind,
                   uint32_t stream) {
    if (source->pack_bytes >= source->ring.header->max_bytes / PACKS_IN_MAX_SIZE) {
        close_pack(packer, source);
        source->pack++;
        source->pack_bytes = 0;
    }
    if (packer->error)
        return false;
    if (source->file < 0) {
        g_autofree char *path = pack_path(source, source->pack);
        source->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    }
    size_t size = source->file < 0 ? 0 : block_append(source->file, kind, stream, &packer->chunk);
    if (!size)
        packer->error = errno;
    source->pack_bytes += size;
    __atomic_add_fetch(&source->ring.header->packed_bytes, size, __ATOMIC_RELAXED);
    return size;
}

static unsigned pack_ring(struct packer *packer, struct source *source, bool is_over) {
    unsigned most_waiting = 0;
    for (uint32_t stream = 0; stream < source->ring.streams; stream++) {
        struct ring_slot *slot = ring_file_slot(&source->ring, stream);
        uint64_t end = __atomic_load_n(&slot->current, __ATOMIC_ACQUIRE) + is_over;
        unsigned waiting = 0;
        for (uint64_t next; (next = __atomic_load_n(&slot->saved, __ATOMIC_ACQUIRE)) < end &&
                            waiting < RING_CHUNKS;
             waiting++) {
            // If the copy fails, the thread has saved the chunk itself.
            if (ring_file_copy(slot, next, &packer->chunk) &&
                append(packer, source, BLOCK_CHUNK, stream))
                __atomic_compare_exchange_n(&slot->saved, &next, next + 1, false, __ATOMIC_SEQ_CST,
                                            __ATOMIC_SEQ_CST);
        }
        most_waiting = MAX(most_waiting, waiting);
    }
    return packer->error ? 0 : most_waiting;
}

// Returns whether all that is whole in the file is packed.
static bool pack_raw(struct packer *packer, struct source *source, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct block_header block;
    if (file < 0)
        return errno == ENOENT;
    enum block_result result = fstat(file, &status) == 0 ? BLOCK_FOUND : BLOCK_DAMAGED;
    for (off_t offset = 0;
         result == BLOCK_FOUND &&
         (result = block_read_header(file, offset, status.st_size, &block)) == BLOCK_FOUND;
         offset += (off_t)sizeof block + block.stored) {
        packer->chunk.header = block.chunk;
        if (!block_read(file, offset, &block, packer->chunk.records) ||
            !append(packer, source, BLOCK_CHUNK, block.stream))
            result = BLOCK_DAMAGED;
    }
    close(file);
    close_pack(packer, source);
    return result != BLOCK_DAMAGED && !packer->error;
}

enum raw_progress { RAW_NONE_LEFT, RAW_SOME_LEFT, RAW_STUCK };

// One file of each stream, so that no ring waits long.
static enum raw_progress pack_raw_files(struct packer *packer, struct source *source, bool is_over) {
    enum raw_progress progress = RAW_NONE_LEFT;
    for (uint32_t stream = 0; stream < source->ring.streams; stream++) {
        struct ring_slot *slot = ring_file_slot(&source->ring, stream);
        uint64_t first = __atomic_load_n(&slot->first_raw, __ATOMIC_ACQUIRE);
        char path[PATH_MAX];
        if (first >= __atomic_load_n(&slot->current_raw, __ATOMIC_ACQUIRE) + is_over)
            continue;
        raw_path(path, source->stem, stream, first);
        if (!pack_raw(packer, source, path))
            return RAW_STUCK;
        raw_remove(source->ring.header, slot, path, first);
        progress = RAW_SOME_LEFT;
    }
    return progress;
}

static void finish_source(struct packer *packer, struct source *source) {
    // A process with nothing to tell deletes its ring.
    if (access(source->ring_path, F_OK) != 0)
        return;
    ring_file_map(&source->ring, source->ring_path, true);
    enum raw_progress progress;
    while ((progress = pack_raw_files(packer, source, true)) == RAW_SOME_LEFT)
        ;
    if (progress == RAW_STUCK)
        return;
    pack_ring(packer, source, true);
    uint64_t counted[MAX_FUNCTIONS] = {0};
    ring_file_count(&source->ring, counted);
    packer->chunk.header = (struct chunk_header){.used = sizeof counted};
    memcpy(packer->chunk.records, counted, sizeof counted);
    if (source->ring.streams > 1)
        append(packer, source, BLOCK_COUNTED, 0);
    packer->chunk.header.used = 0;
    append(packer, source, BLOCK_END, source->ring.header->stop_errno);
    close_pack(packer, source);
    if (packer->error)
        return;
    g_autofree char *link = g_strconcat(source->stem, RING_SUFFIX, NULL);
    unlink(link);
    unlink(source->ring_path);
}

static void find_rings(struct packer *packer) {
    g_autoptr(GDir) directory = g_dir_open(packer->ring_directory, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        if (!g_str_has_suffix(name, RING_SUFFIX) || g_hash_table_contains(packer->sources, name))
            continue;
        struct source *source = g_new0(struct source, 1);
        source->file = -1;
        source->ring_path = g_build_filename(packer->ring_directory, name, NULL);
        source->stem = g_strdup_printf("%s/%.*s", packer->trace_directory,
                                       (int)(strlen(name) - strlen(RING_SUFFIX)), name);
        if (!ring_file_map(&source->ring, source->ring_path, true)) {
            free_source(source);
            continue;
        }
        const struct ring_header *header = source->ring.header;
        source->is_foreign =
            header->launcher != (uint64_t)getpid() || liveness_of(header) == PROCESS_OUT_OF_SIGHT;
        if (source->is_foreign)
            ring_file_unmap(&source->ring);
        g_hash_table_insert(packer->sources, g_strdup(name), source);
    }
}

static gboolean finish_if_over(void *name, void *value, void *packer) {
    (void)name;
    struct source *source = value;
    bool is_over = !source->is_foreign && liveness_of(source->ring.header) == PROCESS_OVER;
    if (is_over)
        finish_source(packer, source);
    return is_over;
}

static void survey(struct packer *packer) {
    packer->surveyed_us = g_get_monotonic_time();
    find_rings(packer);
    if (!packer->error)
        g_hash_table_foreach_remove(packer->sources, finish_if_over, packer);
}

unsigned packer_poll(struct packer *packer) {
    if (g_get_monotonic_time() - packer->surveyed_us > SURVEY_INTERVAL_US)
        survey(packer);
    unsigned most_waiting = 0;
    FOR_EACH_VALUE (struct source, source, packer->sources) {
        if (source->is_foreign || !ring_file_map(&source->ring, source->ring_path, true))
            continue;
        unsigned waiting = pack_ring(packer, source, false);
        if (pack_raw_files(packer, source, false) == RAW_SOME_LEFT)
            waiting = RING_CHUNKS;
        close_pack(packer, source);
        most_waiting = MAX(most_waiting, waiting);
    }
    return most_waiting;
}

// Readers take a description whether it is compressed or not.
static void compress_descriptions(const struct packer *packer) {
    g_autoptr(GDir) directory = g_dir_open(packer->trace_directory, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        g_autofree char *path = g_build_filename(packer->trace_directory, name, NULL);
        g_autofree char *plain = NULL;
        size_t size;
        if (!g_str_has_prefix(name, API_PREFIX) ||
            !g_file_get_contents(path, &plain, &size, NULL) ||
            ZSTD_getFrameContentSize(plain, size) != ZSTD_CONTENTSIZE_ERROR)
            continue;
        g_autofree char *packed = g_malloc(ZSTD_compressBound(size));
        size = ZSTD_compress(packed, ZSTD_compressBound(size), plain, size, API_LEVEL);
        file_replace(path, packed, size);
    }
}

int packer_finish(struct packer *packer) {
    survey(packer);
    compress_descriptions(packer);
    int error = packer->error;
    g_hash_table_destroy(packer->sources);
    g_free(packer->trace_directory);
    g_free(packer->ring_directory);
    g_free(packer);
    return error;
}
