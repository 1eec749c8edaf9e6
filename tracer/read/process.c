#include "tracer/read/process.h"

#include "tracer/format/liveness.h"
#include "tracer/read/block.h"
#include "tracer/read/cut.h"
#include "tracer/read/files.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ALIVE_FOR_NS INT64_C(120000000000) // allows for a network file system's caches

enum { MAX_CUT_BYTES = 64 << 20 };

static void free_track(void *data) {
    struct track *track = data;
    g_array_unref(track->chunks);
    g_free(track);
}

static void add_chunk(struct process *process, struct chunk_location location) {
    while (process->tracks->len <= location.block.track) {
        struct track *track = g_new0(struct track, 1);
        track->process = process;
        track->index = process->tracks->len;
        track->chunks = g_array_new(FALSE, FALSE, sizeof location);
        g_ptr_array_add(process->tracks, track);
    }
    g_array_append_val(((struct track *)process->tracks->pdata[location.block.track])->chunks,
                       location);
}

static void begin_reading(struct process *process, struct trace *trace, char *stem,
                          GPtrArray *tracks) {
    *process = (struct process){.trace = trace, .status = -1, .lacks_end = true, .tracks = tracks};
    process->stem = stem;
    process->call_tracks = g_ptr_array_new();
    process->storage = g_ptr_array_new_with_free_func(g_free);
    process->files = g_array_new(FALSE, FALSE, sizeof(struct block_file));
}

struct process *process_new(struct trace *trace, const char *stem) {
    struct process *process = g_new(struct process, 1);
    begin_reading(process, trace, g_strdup(stem), g_ptr_array_new_with_free_func(free_track));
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
    if (!process->is_running && ring.tracks < ring.header->tracks)
        trace_add_problem(process->trace, "%s is cut short", base_name(path));
    struct chunk *chunk = g_new(struct chunk, 1);
    // The catalog last, so that it has all that the calls refer to.
    for (uint32_t track = ring.tracks; track-- > 0;) {
        const struct ring_slot *slot = ring_file_slot(&ring, track);
        uint64_t current = __atomic_load_n(&slot->current, __ATOMIC_ACQUIRE);
        for (uint64_t back = 0; back < RING_CHUNKS && back <= current; back++) {
            if (!ring_file_copy(slot, current - back, chunk))
                continue;
            uint8_t *bytes = g_memdup2(chunk->records, MAX(chunk->header.used, 1));
            g_ptr_array_add(process->storage, bytes);
            add_chunk(process, (struct chunk_location){{.track = track, .chunk = chunk->header},
                                                       .bytes = bytes});
        }
    }
    g_free(chunk);
    process->counted = ring.tracks > 1 ? g_new0(uint64_t, MAX_FUNCTIONS) : NULL;
    ring_file_count(&ring, process->counted);
    ring_file_unmap(&ring);
}

static void index_blocks(struct process *process, const char *path, int file) {
    struct stat status;
    struct chunk_location location = {.file = process->files->len - 1};
    enum block_result result;
    g_autoptr(GByteArray) cut = g_byte_array_new();
    if (fstat(file, &status) != 0)
        return;
    while ((result = block_read_header(file, location.offset, status.st_size, &location.block)) ==
           BLOCK_FOUND) {
        union block_details details = {location.block.chunk};
        if (location.block.kind == BLOCK_CHUNK || location.block.kind == BLOCK_KEPT) {
            add_chunk(process, location);
        } else if (location.block.kind == BLOCK_CUT && cut->len < MAX_CUT_BYTES) {
            g_byte_array_set_size(cut, cut->len + location.block.chunk.used + 1);
            g_byte_array_set_size(cut, cut->len - 1);
            chunk_read(process, &location, cut->data + cut->len - location.block.chunk.used);
        } else if (location.block.kind == BLOCK_ALIVE) {
            process->seen_alive_unix_ns = MAX(process->seen_alive_unix_ns,
                                              (int64_t)(details.end.seen_unix_ns & INT64_MAX / 2));
        } else if (location.block.kind == BLOCK_END) {
            process->lacks_end = false;
            process->last_seen_unix_ns = (int64_t)(details.end.seen_unix_ns & INT64_MAX / 2);
            process->stop_errno = (int)location.block.track;
            process->packer_trouble = details.end.packer_trouble;
            process->lost_calls = details.end.lost_calls;
            process->first_lost_ticks = details.end.first_lost_ticks;
        } else if (location.block.kind == BLOCK_COUNTED &&
                   location.block.chunk.used == MAX_FUNCTIONS * sizeof(uint64_t)) {
            g_free(process->counted);
            process->counted = g_new0(uint64_t, MAX_FUNCTIONS);
            if (!chunk_read(process, &location, process->counted))
                g_clear_pointer(&process->counted, g_free);
        }
        location.offset += (off_t)sizeof location.block + location.block.stored;
    }
    if (cut->len)
        cut_read(process, cut);
    // A block that a kill cut short is still in the ring; if not, a gap shows.
    if (result == BLOCK_DAMAGED)
        trace_add_problem(process->trace, "%s is damaged from byte %ld on", base_name(path),
                          (long)location.offset);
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
    const struct block_header *a = &((const struct chunk_location *)first)->block;
    const struct block_header *b = &((const struct chunk_location *)second)->block;
    if (a->kind != b->kind)
        return COMPARE(b->kind, a->kind);
    return a->chunk.sequence != b->chunk.sequence ? COMPARE(a->chunk.sequence, b->chunk.sequence)
                                                  : COMPARE(b->chunk.used, a->chunk.used);
}

void track_order_chunks(struct track *track) {
    g_array_sort(track->chunks, compare_chunks);
    struct chunk_location *places = (struct chunk_location *)track->chunks->data;
    uint64_t next_kept = 0;
    // A window has let go of its first chunks on purpose.
    uint64_t next_chunk = track == track->process->window && places ? places->block.chunk.sequence
                                                                    : track->first_sequence;
    unsigned count = 0;
    for (struct chunk_location *location = places;
         location && location < places + track->chunks->len; location++) {
        uint64_t *expected = location->block.kind == BLOCK_KEPT ? &next_kept : &next_chunk;
        if (location->block.chunk.sequence < *expected)
            continue;
        location->follows_gap = location->block.chunk.sequence > *expected;
        if (location->follows_gap)
            trace_add_problem(track->process->trace, "some records of %s are missing",
                              base_name(track->process->stem));
        *expected = location->block.chunk.sequence + 1;
        places[count++] = *location;
    }
    g_array_set_size(track->chunks, count);
}

unsigned track_root_chunk(const struct track *track, unsigned index) {
    for (uint32_t back = track_chunk(track, index)->block.chunk.began_back;
         back && index &&
         track_chunk(track, index)->block.kind == track_chunk(track, index - 1)->block.kind;
         back--)
        index--;
    return index;
}

unsigned track_chunk_of(const struct track *track, uint64_t number) {
    unsigned index = track->chunks->len - 1;
    while (index && (track_chunk(track, index)->block.chunk.calls_before >= number ||
                     (number <= track->cut && track_chunk(track, index)->block.kind != BLOCK_KEPT)))
        index--;
    return track_root_chunk(track, index);
}

void process_check_end(struct process *process) {
    if (process->lacks_end &&
        g_get_real_time() * 1000 - process->seen_alive_unix_ns < ALIVE_FOR_NS) {
        process->lacks_end = false;
        process->is_running = true;
    } else {
        process->seen_alive_unix_ns = 0;
    }
    if (process->lacks_end && (process->tracks->len || process->has_remote_ring))
        trace_add_problem(process->trace,
                          process->has_remote_ring
                              ? "the newest calls of %s are on that machine's local disk"
                              : "the last records of %s are missing",
                          base_name(process->stem));
}

void process_add_damage(const struct process *process) {
    trace_add_problem(process->trace, "some records of %s are damaged", base_name(process->stem));
}

bool chunk_read(const struct process *process, const struct chunk_location *location, void *bytes) {
    __atomic_add_fetch(&process->trace->chunks_read, 1, __ATOMIC_RELAXED);
    if (location->bytes)
        return memcpy(bytes, location->bytes, location->block.chunk.used);
    const struct block_file *file =
        &g_array_index(process->files, struct block_file, location->file);
    int descriptor = file->descriptor >= 0 ? file->descriptor : open_for_reading(file->path);
    bool is_read = block_read(descriptor, location->offset, &location->block, bytes);
    if (descriptor < 0)
        trace_add_problem(process->trace, "%s went away while it was being read",
                          base_name(file->path));
    else if (!is_read)
        process_add_damage(process);
    if (descriptor != file->descriptor)
        close(descriptor);
    return is_read;
}

static void free_contents(struct process *process) {
    GPtrArray *arrays[] = {process->events,    process->libraries, process->searches,
                           process->devices,   process->storage,   process->call_tracks,
                           process->exceptions};
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        g_clear_pointer(&arrays[i], g_ptr_array_unref);
    g_clear_pointer(&process->stacks, g_hash_table_unref);
    g_clear_pointer(&process->work_names, g_hash_table_unref);
    g_clear_pointer(&process->stack_origins, g_hash_table_unref);
    g_clear_pointer(&process->kernels, g_hash_table_unref);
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
    json_decref(process->saved_state);
    g_free(process->counted);
}

void process_empty(struct process *process) {
    free_contents(process);
    FOR_EACH (struct track, track, process->tracks)
        *track = (struct track){process, 0, g_array_set_size(track->chunks, 0), track->index, 0, 0};
    begin_reading(process, process->trace, process->stem, process->tracks);
}

void process_free(struct process *process) {
    free_contents(process);
    g_ptr_array_unref(process->tracks);
    g_free(process->stem);
    g_free(process);
}
