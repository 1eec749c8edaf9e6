#include "tracer/pack/packer.h"

#include "tracer/api/api.h"
#include "tracer/format/leftovers.h"
#include "tracer/format/liveness.h"
#include "tracer/format/raw.h"
#include "tracer/read/block.h"
#include "tracer/read/each.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum {
    API_LEVEL = 3,
    SURVEY_INTERVAL_US = 50 * 1000,
    PARENTS_SAY_NS = 1000 * 1000 * 1000,
    SHARE_INTERVAL_US = 3 * 1000 * 1000,
    SHORTEST_PAUSE_US = 100,
    LONGEST_PAUSE_US = 20 * 1000,
};

struct source {
    char *ring_path, *stem; // the stem is the path in the trace, less its suffix
    struct ring_file ring;
    struct packs *packs; // NULL if it is another packer's
    bool is_over;
    uint64_t seen_running_ns;
    gint64 shared_us; // when all of it was last packed
    GArray *shared;   // for each track, how far it had got then
};

struct packer {
    char *trace_directory, *ring_directory;
    char tag[TAG_BYTES];
    pid_t owner;
    compactor *compact;
    GHashTable *sources; // by file name
    GHashTable *stems;
    uint64_t chunks;
    gint64 surveyed_us;
    long pause_us;
    int error;
    bool looks_for_rings, is_finishing, was_said;
    struct chunk chunk;
};

static void free_source(void *data) {
    struct source *source = data;
    g_clear_pointer(&source->packs, packs_free);
    ring_file_unmap(&source->ring);
    g_array_unref(source->shared);
    g_free(source->ring_path);
    g_free(source->stem);
    g_free(source);
}

struct packer *packer_new(const char *trace_directory, const char *ring_directory, pid_t owner,
                          compactor *compact) {
    struct packer *packer = g_new0(struct packer, 1);
    packer->trace_directory = g_strdup(trace_directory);
    packer->ring_directory = g_strdup(ring_directory);
    name_read_tag(trace_directory, packer->tag);
    packer->owner = owner;
    packer->compact = compact;
    packer->looks_for_rings = true;
    packer->sources = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_source);
    packer->stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    packer->pause_us = LONGEST_PAUSE_US;
    return packer;
}

static bool has_room(struct source *source) {
    return packs_have_room(source->packs, source->ring.header, source->is_over);
}

// Appends `packer->chunk`.
static bool append(struct packer *packer, struct source *source, enum block_kind kind,
                   uint32_t track) {
    packer->chunks += kind == BLOCK_CHUNK;
    return packs_append(source->packs, source->ring.header, kind, track, &packer->chunk);
}

// Returns whether all has been written.
static bool flush(struct packer *packer, struct source *source) {
    int error = packs_flush(source->packs);
    packer->error = packer->error ? packer->error : error;
    packer->was_said |= __atomic_load_n(&source->ring.header->has_complained, __ATOMIC_RELAXED);
    return !error;
}

// Returns how many chunks were waiting in the fullest track.
static unsigned pack_ring(struct packer *packer, struct source *source) {
    unsigned most_waiting = 0;
    for (uint32_t track = 0; track < source->ring.tracks; track++) {
        struct ring_slot *slot = ring_file_slot(&source->ring, track);
        uint64_t end = __atomic_load_n(&slot->current, __ATOMIC_ACQUIRE) + source->is_over;
        unsigned waiting = 0;
        if (slot->is_window && !source->is_over)
            continue;
        if (slot->is_window)
            slot->saved = MAX(end, RING_CHUNKS) - RING_CHUNKS;
        for (uint64_t next; (next = __atomic_load_n(&slot->saved, __ATOMIC_ACQUIRE)) < end &&
                            waiting < RING_CHUNKS && has_room(source);
             waiting++) {
            // If the copy fails, the thread has saved the chunk itself.
            if (ring_file_copy(slot, next, &packer->chunk) &&
                append(packer, source, BLOCK_CHUNK, track))
                __atomic_compare_exchange_n(&slot->saved, &next, next + 1, false, __ATOMIC_SEQ_CST,
                                            __ATOMIC_SEQ_CST);
        }
        most_waiting = MAX(most_waiting, waiting);
    }
    return most_waiting;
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
            !append(packer, source, BLOCK_CHUNK, block.track))
            result = BLOCK_DAMAGED;
    }
    close(file);
    return flush(packer, source) && result != BLOCK_DAMAGED;
}

enum raw_progress { RAW_NONE_LEFT, RAW_SOME_LEFT, RAW_STUCK };

// One file of each track, so that no ring waits long.
static enum raw_progress pack_raw_files(struct packer *packer, struct source *source) {
    enum raw_progress progress = RAW_NONE_LEFT;
    for (uint32_t track = 0; track < source->ring.tracks; track++) {
        struct ring_slot *slot = ring_file_slot(&source->ring, track);
        uint64_t first = __atomic_load_n(&slot->first_raw, __ATOMIC_ACQUIRE);
        char path[PATH_MAX];
        if (first >= __atomic_load_n(&slot->current_raw, __ATOMIC_ACQUIRE) + source->is_over)
            continue;
        raw_path(path, source->stem, track, first);
        if (!has_room(source) || !pack_raw(packer, source, path))
            return RAW_STUCK;
        raw_remove(source->ring.header, slot, path, first);
        progress = RAW_SOME_LEFT;
    }
    return progress;
}

static void remove_ring(const struct source *source) {
    g_autofree char *link = g_strconcat(source->stem, RING_SUFFIX, NULL);
    unlink(link);
    unlink(source->ring_path);
}

static void finish_source(struct packer *packer, struct source *source) {
    source->is_over = true;
    flush(packer, source);
    // A process with nothing to tell deletes its ring.
    if (access(source->ring_path, F_OK) != 0)
        return;
    g_hash_table_add(packer->stems, g_strdup(source->stem));
    ring_file_map(&source->ring, source->ring_path, true);
    enum raw_progress progress;
    while ((progress = pack_raw_files(packer, source)) == RAW_SOME_LEFT)
        ;
    if (!flush(packer, source) || progress == RAW_STUCK)
        return;
    pack_ring(packer, source);
    uint64_t counted[MAX_FUNCTIONS] = {0};
    ring_file_count(&source->ring, counted);
    packer->chunk.header = (struct chunk_header){.used = sizeof counted};
    memcpy(packer->chunk.records, counted, sizeof counted);
    if (source->ring.tracks > 1)
        append(packer, source, BLOCK_COUNTED, 0);
    union block_details details = {
        .end = {.seen_unix_ns = source->seen_running_ns,
                .first_lost_ticks = source->ring.header->first_lost_ticks,
                .lost_calls = source->ring.header->lost_calls,
                .packer_trouble = source->ring.header->packer_trouble}};
    packer->chunk.header = details.chunk;
    append(packer, source, BLOCK_END, source->ring.header->stop_errno);
    if (flush(packer, source))
        remove_ring(source);
}

// Returns NULL if it is not, or not yet, a ring.
static struct source *add_source(struct packer *packer, const char *name) {
    struct source *source = g_new0(struct source, 1);
    source->shared = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    source->shared_us = g_get_monotonic_time();
    source->ring_path = g_build_filename(packer->ring_directory, name, NULL);
    source->stem = g_strdup_printf("%s/%.*s", packer->trace_directory,
                                   (int)(strlen(name) - strlen(RING_SUFFIX)), name);
    if (!ring_file_map(&source->ring, source->ring_path, true)) {
        free_source(source);
        return NULL;
    }
    g_hash_table_insert(packer->sources, g_strdup(name), source);
    return source;
}

static void find_rings(struct packer *packer) {
    g_autoptr(GPtrArray) names = directory_names(packer->ring_directory);
    FOR_EACH (const char, name, names) {
        struct source *source = name_is_ours(name, packer->tag, RING_SUFFIX) &&
                                        !g_hash_table_contains(packer->sources, name)
                                    ? add_source(packer, name)
                                    : NULL;
        if (source && source->ring.header->packer == (uint64_t)packer->owner &&
            liveness_of(source->ring.header) != PROCESS_OUT_OF_SIGHT) {
            source->packs = packs_new(source->stem, packer->compact);
            source->seen_running_ns = (uint64_t)g_get_real_time() * 1000;
        } else if (source) {
            ring_file_unmap(&source->ring);
        }
    }
}

static gboolean finish_if_over(void *name, void *value, void *data) {
    (void)name;
    struct packer *packer = data;
    struct source *source = value;
    const struct ring_header *header = source->ring.header;
    uint64_t now_ns = (uint64_t)g_get_real_time() * 1000;
    if (!source->packs)
        return FALSE;
    if (header->stop_errno == ECANCELED)
        return TRUE;
    if (liveness_of(header) == PROCESS_RUNS) {
        source->seen_running_ns = now_ns;
        return FALSE;
    }
    // Its parent, which learns how it ended, may yet keep or delete it.
    if (header->worth != WORTH_KEEPING && !packer->is_finishing &&
        now_ns - source->seen_running_ns < PARENTS_SAY_NS)
        return FALSE;
    if (ring_is_worthless(header))
        remove_ring(source);
    else
        finish_source(packer, source);
    return TRUE;
}

static void survey(struct packer *packer) {
    packer->surveyed_us = g_get_monotonic_time();
    if (packer->looks_for_rings)
        find_rings(packer);
    g_hash_table_foreach_remove(packer->sources, finish_if_over, packer);
}

// Other hosts cannot see a ring on this one's disk, and a job that hangs never fills its chunks.
static void share_ring(struct packer *packer, struct source *source) {
    if (strcmp(packer->ring_directory, packer->trace_directory) == 0 || source->ring.tracks < 2 ||
        g_get_monotonic_time() - source->shared_us < SHARE_INTERVAL_US || !has_room(source))
        return;
    source->shared_us = g_get_monotonic_time();
    uint64_t now_ns = (uint64_t)g_get_real_time() * 1000;
    g_array_set_size(source->shared, source->ring.tracks);
    for (uint32_t track = source->ring.tracks; track-- > 0;) {
        const struct ring_slot *slot = ring_file_slot(&source->ring, track);
        uint64_t *shared = &g_array_index(source->shared, uint64_t, track);
        uint64_t saved = __atomic_load_n(&slot->saved, __ATOMIC_ACQUIRE);
        // A track that spills is far from hung.
        if (saved != __atomic_load_n(&slot->current, __ATOMIC_ACQUIRE) ||
            !ring_file_copy(slot, saved, &packer->chunk) ||
            *shared == saved * CHUNK_BYTES + packer->chunk.header.used)
            continue;
        *shared = saved * CHUNK_BYTES + packer->chunk.header.used;
        append(packer, source, BLOCK_CHUNK, track);
    }
    packer->chunk.header = (union block_details){.end.seen_unix_ns = now_ns}.chunk;
    append(packer, source, BLOCK_ALIVE, 0);
}

long packer_poll(struct packer *packer) {
    if (g_get_monotonic_time() - packer->surveyed_us > SURVEY_INTERVAL_US)
        survey(packer);
    unsigned waiting = 0;
    FOR_EACH_VALUE (struct source, source, packer->sources) {
        if (!source->packs || source->ring.header->worth != WORTH_KEEPING ||
            !ring_file_map(&source->ring, source->ring_path, true))
            continue;
        unsigned own = pack_ring(packer, source);
        waiting = pack_raw_files(packer, source) == RAW_SOME_LEFT ? RING_CHUNKS : MAX(waiting, own);
        share_ring(packer, source);
        flush(packer, source);
    }
    long pause_us = packer->pause_us;
    pause_us = waiting >= RING_CHUNKS / 2 ? pause_us / 4 : waiting ? pause_us : pause_us * 2;
    return packer->pause_us = CLAMP(pause_us, SHORTEST_PAUSE_US, LONGEST_PAUSE_US);
}

uint64_t packer_count_chunks(const struct packer *packer) {
    return packer->chunks;
}

GHashTable *packer_copy_stems(const struct packer *packer) {
    GHashTable *stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    FOR_EACH_VALUE (const char, stem, packer->stems)
        g_hash_table_add(stems, g_strdup(stem));
    FOR_EACH_VALUE (const struct source, source, packer->sources)
        if (source->packs)
            g_hash_table_add(stems, g_strdup(source->stem));
    return stems;
}

// Readers take a description whether it is compressed or not.
static void compress_description(const struct packer *packer) {
    g_autofree char *path = g_strdup_printf("%s/" API_PREFIX "%016" PRIx64, packer->trace_directory,
                                            api_built_in->hash);
    struct stat status;
    if (stat(path, &status) != 0 || (uint64_t)status.st_size != api_built_in->size)
        return;
    size_t room = ZSTD_compressBound(api_built_in->size);
    g_autofree char *packed = g_malloc(room);
    size_t size = ZSTD_compress(packed, room, api_built_in, api_built_in->size, API_LEVEL);
    if (!ZSTD_isError(size))
        file_replace(path, packed, size);
}

struct packing packer_finish(struct packer *packer) {
    packer->is_finishing = true;
    survey(packer);
    FOR_EACH_VALUE (struct source, source, packer->sources) {
        if (!source->packs)
            continue;
        if (source->ring.header->worth == WORTH_KEEPING)
            g_hash_table_add(packer->stems, g_strdup(source->stem));
        g_clear_pointer(&source->packs, packs_free);
        __atomic_store_n(&source->ring.header->packer, 0, __ATOMIC_RELAXED);
    }
    compress_description(packer);
    struct packing packing = {packer->error, packer->was_said, packer->stems};
    g_hash_table_destroy(packer->sources);
    g_free(packer->trace_directory);
    g_free(packer->ring_directory);
    g_free(packer);
    return packing;
}

void packer_attend(const char *ring_link, compactor *compact) {
    char *ring_path = realpath(ring_link, NULL);
    g_autofree char *trace_directory = g_path_get_dirname(ring_link);
    g_autofree char *ring_directory = g_path_get_dirname(ring_path ? ring_path : ring_link);
    g_autofree char *name = g_path_get_basename(ring_link);
    struct packer *packer = packer_new(trace_directory, ring_directory, getpid(), compact);
    struct source *source = g_str_has_suffix(name, RING_SUFFIX) ? add_source(packer, name) : NULL;
    packer->looks_for_rings = false;
    if (source) {
        source->packs = packs_new(source->stem, compact);
        __atomic_store_n(&source->ring.header->packer, (uint64_t)getpid(), __ATOMIC_RELAXED);
    }
    while (g_hash_table_size(packer->sources))
        g_usleep((gulong)packer_poll(packer));
    g_hash_table_unref(packer_finish(packer).stems);
    free(ring_path);
}
