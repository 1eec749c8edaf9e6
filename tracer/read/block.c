#include "tracer/read/block.h"

#include "tracer/read/event.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <glib.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zstd.h>

enum {
    LEVEL = 1,
    TIME_BYTES = sizeof(uint32_t),
    MAX_TIMES = CHUNK_CAPACITY / sizeof(struct leave_record),
    MAX_STORED_BYTES = 2 * CHUNK_BYTES,
};

// The second frame of ENCODING_SPLIT. The copy of the header puts that under a checksum too.
struct times {
    struct chunk_header header;
    uint8_t planes[TIME_BYTES * MAX_TIMES];
};

struct workspace {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    struct times times;
    uint32_t elapsed[MAX_TIMES];
    char stored[MAX_STORED_BYTES];
};

static void free_workspace(void *data) {
    struct workspace *workspace = data;
    ZSTD_freeCCtx(workspace->compressor);
    ZSTD_freeDCtx(workspace->decompressor);
    g_free(workspace);
}

static struct workspace *own_workspace(void) {
    static GPrivate key = G_PRIVATE_INIT(free_workspace);
    if (!g_private_get(&key)) {
        struct workspace *workspace = g_new(struct workspace, 1);
        workspace->compressor = ZSTD_createCCtx();
        workspace->decompressor = ZSTD_createDCtx();
        if (!workspace->compressor || !workspace->decompressor)
            exit_if_exhausted("the trace");
        ZSTD_CCtx_setParameter(workspace->compressor, ZSTD_c_compressionLevel, LEVEL);
        ZSTD_CCtx_setParameter(workspace->compressor, ZSTD_c_checksumFlag, true);
        g_private_set(&key, workspace);
    }
    return g_private_get(&key);
}

static bool has_time(const struct record *record) {
    return (record->kind == RECORD_ENTER || record->kind == RECORD_LEAVE) &&
           record->size >= sizeof(struct leave_record);
}

// Times are noise that cuts every match short. Apart from them a loop's records are alike.
static size_t take_times(struct workspace *workspace, struct chunk *chunk) {
    uint8_t *at = chunk->records;
    const uint8_t *end = at + chunk->header.used;
    size_t count = 0;
    for (const struct record *record; (record = record_at(at, end)); at += record->size) {
        if (has_time(record)) {
            workspace->elapsed[count++] = ((struct leave_record *)at)->elapsed;
            ((struct leave_record *)at)->elapsed = 0;
        }
    }
    workspace->times.header = chunk->header;
    for (size_t plane = 0; plane < TIME_BYTES; plane++)
        for (size_t i = 0; i < count; i++)
            workspace->times.planes[plane * count + i] =
                (uint8_t)(workspace->elapsed[i] >> 8 * plane);
    return sizeof chunk->header + TIME_BYTES * count;
}

static void restore_times(const uint8_t *plane, size_t count, uint8_t *at, const uint8_t *end) {
    const uint8_t *last = plane + count;
    for (const struct record *record; plane < last && (record = record_at(at, end));) {
        uint8_t *next = at + record->size;
        if (has_time(record)) {
            ((struct leave_record *)at)->elapsed = plane[0] | (uint32_t)plane[count] << 8 |
                                                   (uint32_t)plane[2 * count] << 16 |
                                                   (uint32_t)plane[3 * count] << 24;
            plane++;
        }
        at = next;
    }
}

enum block_result block_read_header(int file, off_t offset, off_t size,
                                    struct block_header *block) {
    if (offset >= size)
        return BLOCK_NO_MORE;
    if (pread(file, block, sizeof *block, offset) != sizeof *block)
        return BLOCK_CUT_SHORT;
    if (block->magic != BLOCK_MAGIC || block->chunk.used > CHUNK_CAPACITY ||
        block->stored > MAX_STORED_BYTES || block->track >= MAX_TRACKS ||
        (block->encoding == ENCODING_PLAIN && block->stored != block->chunk.used))
        return BLOCK_DAMAGED;
    return offset + (off_t)sizeof *block + block->stored <= size ? BLOCK_FOUND : BLOCK_CUT_SHORT;
}

bool block_read(int file, off_t offset, const struct block_header *block, void *bytes) {
    offset += (off_t)sizeof *block;
    if (block->encoding == ENCODING_PLAIN)
        return pread(file, bytes, block->stored, offset) == block->stored;
    struct workspace *workspace = own_workspace();
    if (pread(file, workspace->stored, block->stored, offset) != block->stored)
        return false;
    size_t first = ZSTD_findFrameCompressedSize(workspace->stored, block->stored);
    if (ZSTD_isError(first) ||
        ZSTD_decompressDCtx(workspace->decompressor, bytes, block->chunk.used, workspace->stored,
                            first) != block->chunk.used)
        return false;
    if (block->encoding == ENCODING_ZSTD)
        return true;
    struct times *times = &workspace->times;
    size_t size = ZSTD_decompressDCtx(workspace->decompressor, times, sizeof *times,
                                      workspace->stored + first, block->stored - first);
    if (ZSTD_isError(size) || size < sizeof times->header ||
        memcmp(&times->header, &block->chunk, sizeof times->header) != 0)
        return false;
    restore_times(times->planes, (size - sizeof times->header) / TIME_BYTES, bytes,
                  (uint8_t *)bytes + block->chunk.used);
    return true;
}

size_t block_append(int file, enum block_kind kind, uint32_t track, struct chunk *chunk) {
    struct workspace *workspace = own_workspace();
    bool has_records = kind == BLOCK_CHUNK || kind == BLOCK_KEPT;
    size_t times_size = has_records ? take_times(workspace, chunk) : 0;
    size_t size = ZSTD_compress2(workspace->compressor, workspace->stored, MAX_STORED_BYTES,
                                 chunk->records, chunk->header.used);
    if (has_records)
        size += ZSTD_compress2(workspace->compressor, workspace->stored + size,
                               MAX_STORED_BYTES - size, &workspace->times, times_size);
    struct block_header block = {
        BLOCK_MAGIC, kind,           has_records ? ENCODING_SPLIT : ENCODING_ZSTD,
        track,       (uint32_t)size, chunk->header};
    struct iovec parts[] = {{&block, sizeof block}, {workspace->stored, size}};
    errno = ENOSPC; // the reason for a short write
    return writev(file, parts, 2) == (ssize_t)(sizeof block + size) ? sizeof block + size : 0;
}
