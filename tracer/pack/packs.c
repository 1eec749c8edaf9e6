#include "tracer/pack/packs.h"

#include "tracer/format/disk.h"
#include "tracer/read/block.h"
#include "tracer/read/each.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

// In twentieths of the budget for blocks. Between the last two a compaction has time to finish.
enum { PACK_SHARE = 1, REMOVED_PACKS = 4, COMPACT_AT_SHARE = 11, FULL_SHARE = 15 };

struct packs {
    char *stem;
    compactor *compact;
    unsigned oldest, newest;
    uint64_t newest_bytes;
    int file, error;
    // The compaction under way.
    GThread *thread;
    GPtrArray *doomed;
    uint64_t most_bytes;
    int compaction_error, is_done;
};

static char *pack_path(const char *stem, unsigned number) {
    return number ? g_strdup_printf("%s" PART_MARK "%u" PACK_SUFFIX, stem, number)
                  : g_strconcat(stem, PACK_SUFFIX, NULL);
}

static int64_t file_bytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? status.st_size : 0;
}

struct packs *packs_new(const char *stem, compactor *compact) {
    struct packs *packs = g_new(struct packs, 1);
    *packs = (struct packs){.stem = g_strdup(stem), .compact = compact, .file = -1};
    g_autofree char *first = pack_path(stem, 0);
    g_autofree char *kept = g_strconcat(stem, KEPT_SUFFIX, NULL);
    if (access(first, F_OK) != 0 && access(kept, F_OK) != 0)
        return packs;
    g_autofree char *directory = g_path_get_dirname(stem);
    g_autoptr(GHashTable) all = files_by_stem(directory, PACK_SUFFIX);
    const GPtrArray *paths = g_hash_table_lookup(all, stem);
    for (guint i = 0; paths && i < paths->len; i++) {
        const char *rest = (const char *)paths->pdata[i] + strlen(stem);
        unsigned number = *rest == *PART_MARK ? (unsigned)strtoul(rest + 1, NULL, 10) : 0;
        packs->oldest = i ? MIN(packs->oldest, number) : number;
        packs->newest = MAX(packs->newest, number + 1);
    }
    return packs;
}

static uint64_t last_ticks_in(const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct block_header block;
    uint64_t last = 0;
    for (off_t offset = 0, size = file_bytes(path);
         block_read_header(file, offset, size, &block) == BLOCK_FOUND;
         offset += (off_t)sizeof block + block.stored)
        last = MAX(last, block.chunk.opened.ticks);
    close(file);
    return last;
}

static void *compact(void *data) {
    struct packs *packs = data;
    uint64_t last_ticks = 0;
    FOR_EACH (const char, path, packs->doomed)
        last_ticks = MAX(last_ticks, last_ticks_in(path));
    packs->compaction_error =
        packs->compact(packs->stem, packs->doomed, last_ticks, packs->most_bytes);
    for (guint i = 0; !packs->compaction_error && i < packs->doomed->len; i++)
        unlink(packs->doomed->pdata[i]);
    g_atomic_int_set(&packs->is_done, true);
    return NULL;
}

static void begin_compaction(struct packs *packs, const struct ring_header *header) {
    packs->doomed = g_ptr_array_new_with_free_func(g_free);
    while (packs->doomed->len < REMOVED_PACKS && packs->oldest < packs->newest)
        g_ptr_array_add(packs->doomed, pack_path(packs->stem, packs->oldest++));
    packs->most_bytes = kept_budget(header);
    packs->is_done = false;
    packs->thread = g_thread_try_new("compactor", compact, packs, NULL);
    if (!packs->thread)
        compact(packs);
}

static void end_compaction(struct packs *packs) {
    if (packs->thread)
        g_thread_join(g_steal_pointer(&packs->thread));
    g_clear_pointer(&packs->doomed, g_ptr_array_unref);
    packs->error = packs->error ? packs->error : packs->compaction_error;
}

void packs_free(struct packs *packs) {
    end_compaction(packs);
    packs_flush(packs);
    g_free(packs->stem);
    g_free(packs);
}

static uint64_t packed_bytes(const struct packs *packs) {
    g_autofree char *kept = g_strconcat(packs->stem, KEPT_SUFFIX, NULL);
    int64_t bytes = file_bytes(kept);
    for (unsigned number = packs->oldest; number <= packs->newest; number++) {
        g_autofree char *path = pack_path(packs->stem, number);
        bytes += file_bytes(path);
    }
    return (uint64_t)bytes;
}

static bool is_past(const struct ring_header *header, unsigned share) {
    return header->packed_bytes > block_budget(header) / 20 * share;
}

bool packs_have_room(struct packs *packs, struct ring_header *header, bool may_wait) {
    do {
        bool is_full = is_past(header, FULL_SHARE);
        if (packs->doomed && (g_atomic_int_get(&packs->is_done) || (may_wait && is_full))) {
            end_compaction(packs);
            __atomic_store_n(&header->packed_bytes, packed_bytes(packs), __ATOMIC_RELAXED);
        }
        // Once the process is over, nothing is removed that fits.
        if (!packs->doomed && !packs->error && packs->oldest < packs->newest &&
            is_past(header, may_wait ? FULL_SHARE : COMPACT_AT_SHARE))
            begin_compaction(packs, header);
    } while (may_wait && packs->doomed && is_past(header, FULL_SHARE));
    return !packs->error && (!packs->doomed || !is_past(header, FULL_SHARE));
}

int packs_flush(struct packs *packs) {
    if (packs->file >= 0 && close(packs->file) != 0 && !packs->error)
        packs->error = errno;
    packs->file = -1;
    return packs->error;
}

bool packs_append(struct packs *packs, struct ring_header *header, enum block_kind kind,
                  uint32_t track, struct chunk *chunk) {
    if (packs->newest_bytes >= block_budget(header) / 20 * PACK_SHARE) {
        packs_flush(packs);
        packs->newest++;
        packs->newest_bytes = 0;
    }
    if (packs->error)
        return false;
    if (packs->file < 0) {
        g_autofree char *path = pack_path(packs->stem, packs->newest);
        packs->file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    }
    size_t size = packs->file >= 0 && disk_has_room(packs->file, CHUNK_BYTES, stored_bytes(header))
                      ? block_append(packs->file, kind, track, chunk)
                      : 0;
    if (!size)
        packs->error = errno;
    packs->newest_bytes += size;
    __atomic_add_fetch(&header->packed_bytes, size, __ATOMIC_RELAXED);
    return size;
}
