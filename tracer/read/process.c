#include "tracer/read/process.h"

#include "tracer/format/liveness.h"
#include "tracer/read/block.h"
#include "tracer/read/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void free_stream(void *data) {
    struct stream *stream = data;
    g_array_unref(stream->chunks);
    g_free(stream);
}

static void add_chunk(struct process *process, struct chunk_place place) {
    while (process->streams->len <= place.block.stream) {
        struct stream *stream = g_new0(struct stream, 1);
        stream->process = process;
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
    process->files = g_array_new(FALSE, FALSE, sizeof(int));
    return process;
}

void process_add_ring(struct process *process, const char *path) {
    struct ring_file ring = {0};
    if (!ring_file_map(&ring, path, false)) {
        if (g_file_test(path, G_FILE_TEST_IS_SYMLINK) && !g_file_test(path, G_FILE_TEST_EXISTS))
            trace_add_problem(process->trace,
                              "the newest calls of %s are on that machine's local disk",
                              base_name(process->stem));
        return;
    }
    process->is_running = liveness_of(ring.header) == PROCESS_RUNS;
    process->lacks_end = false;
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
    process->counted = g_new0(uint64_t, MAX_FUNCTIONS);
    ring_file_count(&ring, process->counted);
    ring_file_unmap(&ring);
}

void process_add_blocks(struct process *process, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    struct chunk_place place = {.file = file};
    enum block_result result;
    // One that has just gone is in a file that is read later.
    if (file < 0 && errno != ENOENT)
        trace_add_problem(process->trace, "cannot read %s: %s", base_name(path), strerror(errno));
    if (file >= 0)
        g_array_append_val(process->files, file);
    if (file < 0 || fstat(file, &status) != 0)
        return;
    while ((result = block_read_header(file, place.offset, status.st_size, &place.block)) ==
           BLOCK_FOUND) {
        if (place.block.kind == BLOCK_CHUNK) {
            add_chunk(process, place);
        } else if (place.block.kind == BLOCK_END) {
            process->lacks_end = false;
            process->stop_errno = (int)place.block.stream;
        } else if (place.block.chunk.used == MAX_FUNCTIONS * sizeof(uint64_t)) {
            g_free(process->counted);
            process->counted = g_new0(uint64_t, MAX_FUNCTIONS);
            if (!chunk_read(process, &place, process->counted))
                g_clear_pointer(&process->counted, g_free);
        }
        place.offset += (off_t)sizeof place.block + place.block.stored;
    }
    // A block that a kill cut short is still in the ring; if not, a gap shows.
    if (result == BLOCK_DAMAGED)
        trace_add_problem(process->trace, "%s is damaged from byte %ld on", base_name(path),
                          (long)place.offset);
}

// By sequence, and of two copies the longer first.
static int compare_chunks(const void *first, const void *second) {
    const struct chunk_header *a = &((const struct chunk_place *)first)->block.chunk;
    const struct chunk_header *b = &((const struct chunk_place *)second)->block.chunk;
    return a->sequence != b->sequence ? COMPARE(a->sequence, b->sequence)
                                      : COMPARE(b->used, a->used);
}

static void order_chunks(struct stream *stream) {
    g_array_sort(stream->chunks, compare_chunks);
    struct chunk_place *places = (struct chunk_place *)stream->chunks->data;
    unsigned kept = 0;
    for (unsigned i = 0; i < stream->chunks->len; i++) {
        uint64_t expected = kept ? places[kept - 1].block.chunk.sequence + 1 : 0;
        if (places[i].block.chunk.sequence < expected)
            continue;
        places[i].follows_gap = places[i].block.chunk.sequence > expected;
        if (places[i].follows_gap)
            trace_add_problem(stream->process->trace, "some records of %s are missing",
                              base_name(stream->process->stem));
        places[kept++] = places[i];
    }
    g_array_set_size(stream->chunks, kept);
}

void process_order_chunks(struct process *process) {
    if (process->lacks_end && process->streams->len)
        trace_add_problem(process->trace, "the last records of %s are missing",
                          base_name(process->stem));
    FOR_EACH (struct stream, stream, process->streams)
        order_chunks(stream);
}

void process_add_damage(const struct process *process) {
    trace_add_problem(process->trace, "some records of %s are damaged", base_name(process->stem));
}

bool chunk_read(const struct process *process, const struct chunk_place *place, void *bytes) {
    if (place->bytes)
        memcpy(bytes, place->bytes, place->block.chunk.used);
    else if (!block_read(place->file, place->offset, &place->block, bytes)) {
        process_add_damage(process);
        return false;
    }
    return true;
}

void process_free(struct process *process) {
    GPtrArray *arrays[] = {process->streams,  process->events,  process->libraries,
                           process->searches, process->devices, process->storage, process->call_streams};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);
    g_clear_pointer(&process->stacks, g_hash_table_unref);
    g_clear_pointer(&process->codes, g_hash_table_unref);
    for (unsigned i = 0; i < process->files->len; i++)
        close(g_array_index(process->files, int, i));
    g_array_unref(process->files);
    g_free(process->counted);
    g_free(process->stem);
    g_free(process);
}
