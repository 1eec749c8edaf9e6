#include "tracer/read/process.h"

#include "tracer/format/liveness.h"
#include "tracer/read/block.h"
#include "tracer/read/files.h"
#include "tracer/read/cut.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ALIVE_FOR_NS INT64_C(120000000000) // allows for a network file system's caches

enum { MAX_CUT_BYTES = 64 << 20 };

static void free_stream(void *data) {
    struct stream *stream = data;
    g_array_unref(stream->chunks);
    g_free(stream);
}

static void add_chunk(struct process *process, struct chunk_place place) {
    while (process->streams->len <= place.block.stream) {
        struct stream *stream = g_new0(struct stream, 1);
        stream->process = process;
        stream->index = process->streams->len;
        stream->chunks = g_array_new(FALSE, FALSE, sizeof place);
        g_ptr_array_add(process->streams, stream);
    }
    g_array_append_val(((struct stream *)process->streams->pdata[place.block.stream])->chunks,
                       place);
}

struct process *process_new(struct trace *trace, const char *stem) {
    struct process *process = g_new0(struct process, 1);
    process->trace = trace;
    process->stem = g_strdup(stem);
    process->status = -1;
    process->lacks_end = true;
    process->streams = g_ptr_array_new_with_free_func(free_stream);
    process->call_streams = g_ptr_array_new();
    process->storage = g_ptr_array_new_with_free_func(g_free);
    process->files = g_array_new(FALSE, FALSE, sizeof(struct block_file));
    return process;
}

void process_add_ring(struct process *process, const char *path) {
    struct ring_file ring = {0};
    if (!ring_file_map(&ring, path, false)) {
        process->has_remote_ring =
            g_file_test(path, G_FILE_TEST_IS_SYMLINK) && !g_file_test(path, G_FILE_TEST_EXISTS);
        return;
    }
    process->is_running = liveness_of(ring.header) == PROCESS_RUNS;
    process->has_ring = true;
    process->lacks_end = false;
    process->lost_calls = ring.header->lost_calls;
    process->first_lost_ticks = ring.header->first_lost_ticks;
    process->packer_trouble = ring.header->packer_trouble;
    process->stop_errno = (int)ring.header->stop_errno;
    if (!process->is_running && ring.streams < ring.header->streams)
        trace_add_problem(process->trace, "%s is cut short", base_name(path));
    struct chunk *chunk = g_new(struct chunk, 1);
    // The catalog last, so that it has all that the calls refer to.
    for (uint32_t stream = ring.streams; stream-- > 0;) {
        const struct ring_slot *slot = ring_file_slot(&ring, stream);
        uint64_t current = __atomic_load_n(&slot->current, __ATOMIC_ACQUIRE);
        for (uint64_t back = 0; back < RING_CHUNKS && back <= current; back++) {
            if (!ring_file_copy(slot, current - back, chunk))
                continue;
            uint8_t *bytes = g_memdup2(chunk->records, MAX(chunk->header.used, 1));
            g_ptr_array_add(process->storage, bytes);
            add_chunk(process, (struct chunk_place){{.stream = stream, .chunk = chunk->header},
                                                    .bytes = bytes});
        }
    }
    g_free(chunk);
    process->counted = ring.streams > 1 ? g_new0(uint64_t, MAX_FUNCTIONS) : NULL;
    ring_file_count(&ring, process->counted);
    ring_file_unmap(&ring);
}

static void index_blocks(struct process *process, const char *path, int file) {
    struct stat status;
    struct chunk_place place = {.file = process->files->len - 1};
    enum block_result result;
    g_autoptr(GByteArray) cut = g_byte_array_new();
    if (fstat(file, &status) != 0)
        return;
    while ((result = block_read_header(file, place.offset, status.st_size, &place.block)) ==
           BLOCK_FOUND) {
        union block_details details = {place.block.chunk};
        if (place.block.kind == BLOCK_CHUNK || place.block.kind == BLOCK_KEPT) {
            add_chunk(process, place);
        } else if (place.block.kind == BLOCK_CUT && cut->len < MAX_CUT_BYTES) {
            g_byte_array_set_size(cut, cut->len + place.block.chunk.used + 1);
            g_byte_array_set_size(cut, cut->len - 1);
            chunk_read(process, &place, cut->data + cut->len - place.block.chunk.used);
        } else if (place.block.kind == BLOCK_ALIVE) {
            process->seen_alive_unix_ns = MAX(process->seen_alive_unix_ns,
                                              (int64_t)(details.end.seen_unix_ns & INT64_MAX / 2));
        } else if (place.block.kind == BLOCK_END) {
            process->lacks_end = false;
            process->last_seen_unix_ns = (int64_t)(details.end.seen_unix_ns & INT64_MAX / 2);
            process->stop_errno = (int)place.block.stream;
            process->packer_trouble = details.end.packer_trouble;
            process->lost_calls = details.end.lost_calls;
            process->first_lost_ticks = details.end.first_lost_ticks;
        } else if (place.block.kind == BLOCK_COUNTED &&
                   place.block.chunk.used == MAX_FUNCTIONS * sizeof(uint64_t)) {
            g_free(process->counted);
            process->counted = g_new0(uint64_t, MAX_FUNCTIONS);
            if (!chunk_read(process, &place, process->counted))
                g_clear_pointer(&process->counted, g_free);
        }
        place.offset += (off_t)sizeof place.block + place.block.stored;
    }
    if (cut->len)
        cut_read(process, cut);
    // A block that a kill cut short is still in the ring; if not, a gap shows.
    if (result == BLOCK_DAMAGED)
        trace_add_problem(process->trace, "%s is damaged from byte %ld on", base_name(path),
                          (long)place.offset);
}

void process_add_blocks(struct process *process, const char *path) {
    int file = open_for_reading(path);
    if (file < 0) {
        // One that has just gone is in a file that is read later.
        if (errno != ENOENT)
            trace_add_problem(process->trace, "cannot read %s: %s", base_name(path),
                              strerror(errno));
        return;
    }
    g_array_append_vals(process->files, &(struct block_file){g_strdup(path), file}, 1);
    index_blocks(process, path, file);
    // While a process has its ring, a packer may replace its other files.
    if (!descriptor_reserve(process->has_ring || process->has_remote_ring)) {
        g_array_index(process->files, struct block_file, process->files->len - 1).descriptor = -1;
        close(file);
    }
}

// The kept ones first; then by sequence, and of two copies the longer first.
static int compare_chunks(const void *first, const void *second) {
    const struct block_header *a = &((const struct chunk_place *)first)->block;
    const struct block_header *b = &((const struct chunk_place *)second)->block;
    if (a->kind != b->kind)
        return COMPARE(b->kind, a->kind);
    return a->chunk.sequence != b->chunk.sequence ? COMPARE(a->chunk.sequence, b->chunk.sequence)
                                                  : COMPARE(b->chunk.used, a->chunk.used);
}

void stream_order_chunks(struct stream *stream) {
    g_array_sort(stream->chunks, compare_chunks);
    struct chunk_place *places = (struct chunk_place *)stream->chunks->data;
    uint64_t next_kept = 0;
    // A window has let go of its first chunks on purpose.
    uint64_t next_chunk = stream == stream->process->window && places ? places->block.chunk.sequence
                                                                      : stream->first_sequence;
    unsigned count = 0;
    for (struct chunk_place *place = places; place && place < places + stream->chunks->len;
         place++) {
        uint64_t *expected = place->block.kind == BLOCK_KEPT ? &next_kept : &next_chunk;
        if (place->block.chunk.sequence < *expected)
            continue;
        place->follows_gap = place->block.chunk.sequence > *expected;
        if (place->follows_gap)
            trace_add_problem(stream->process->trace, "some records of %s are missing",
                              base_name(stream->process->stem));
        *expected = place->block.chunk.sequence + 1;
        places[count++] = *place;
    }
    g_array_set_size(stream->chunks, count);
}

unsigned stream_root_chunk(const struct stream *stream, unsigned index) {
    for (uint32_t back = stream_chunk(stream, index)->block.chunk.began_back;
         back && index &&
         stream_chunk(stream, index)->block.kind == stream_chunk(stream, index - 1)->block.kind;
         back--)
        index--;
    return index;
}

unsigned stream_chunk_of(const struct stream *stream, uint64_t number) {
    unsigned index = stream->chunks->len - 1;
    while (index &&
           (stream_chunk(stream, index)->block.chunk.calls_before >= number ||
            (number <= stream->cut && stream_chunk(stream, index)->block.kind != BLOCK_KEPT)))
        index--;
    return stream_root_chunk(stream, index);
}

void process_check_end(struct process *process) {
    if (process->lacks_end &&
        g_get_real_time() * 1000 - process->seen_alive_unix_ns < ALIVE_FOR_NS) {
        process->lacks_end = false;
        process->is_running = true;
    } else {
        process->seen_alive_unix_ns = 0;
    }
    if (process->lacks_end && (process->streams->len || process->has_remote_ring))
        trace_add_problem(process->trace,
                          process->has_remote_ring
                              ? "the newest calls of %s are on that machine's local disk"
                              : "the last records of %s are missing",
                          base_name(process->stem));
}

void process_add_damage(const struct process *process) {
    trace_add_problem(process->trace, "some records of %s are damaged", base_name(process->stem));
}

bool chunk_read(const struct process *process, const struct chunk_place *place, void *bytes) {
    __atomic_add_fetch(&process->trace->chunks_read, 1, __ATOMIC_RELAXED);
    if (place->bytes)
        return memcpy(bytes, place->bytes, place->block.chunk.used);
    const struct block_file *file = &g_array_index(process->files, struct block_file, place->file);
    int descriptor = file->descriptor >= 0 ? file->descriptor : open_for_reading(file->path);
    bool is_read = block_read(descriptor, place->offset, &place->block, bytes);
    if (descriptor < 0)
        trace_add_problem(process->trace, "%s went away while it was being read",
                          base_name(file->path));
    else if (!is_read)
        process_add_damage(process);
    if (descriptor != file->descriptor)
        close(descriptor);
    return is_read;
}

void process_free(struct process *process) {
    GPtrArray *arrays[] = {process->streams,      process->events,    process->libraries,
                           process->searches,     process->devices,   process->storage,
                           process->call_streams, process->exceptions};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);
    g_clear_pointer(&process->stacks, g_hash_table_unref);
    g_clear_pointer(&process->work_names, g_hash_table_unref);
    g_clear_pointer(&process->codes, g_hash_table_unref);
    g_clear_pointer(&process->libraries_by_id, g_hash_table_unref);
    for (unsigned i = 0; i < process->files->len; i++) {
        struct block_file *file = &g_array_index(process->files, struct block_file, i);
        if (file->descriptor >= 0) {
            close(file->descriptor);
            descriptor_return();
        }
        g_free(file->path);
    }
    g_array_unref(process->files);
    json_decref(process->tallies);
    g_free(process->counted);
    g_free(process->stem);
    g_free(process);
}
