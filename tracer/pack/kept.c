#include "tracer/pack/kept.h"

#include "tracer/format/disk.h"
#include "tracer/read/block.h"
#include "tracer/read/cut.h"
#include "tracer/read/process.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

struct kept_track {
    struct chunk *chunk;
    uint64_t sequence, calls;
    uint32_t chunks_in_call;
    uint64_t first_sequence; // of the ordinary chunks that still count
};

struct kept_file {
    const struct process *process;
    char *path, *partial;
    int file, error;
    uint64_t room, roots;
    struct kept_track *tracks;
};

struct kept_file *kept_begin(const struct process *process, uint64_t most_bytes) {
    struct kept_file *kept = g_new0(struct kept_file, 1);
    kept->process = process;
    kept->path = g_strconcat(process->stem, KEPT_SUFFIX, NULL);
    kept->partial = g_strconcat(kept->path, ".partial", NULL);
    kept->file = open(kept->partial, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    kept->error = kept->file < 0 ? errno : 0;
    kept->room = most_bytes;
    kept->tracks = g_new0(struct kept_track, process->tracks->len);
    return kept;
}

static void write_block(struct kept_file *kept, enum block_kind kind, uint32_t track,
                        struct chunk *chunk) {
    if (!kept->error && kept->room < CHUNK_BYTES)
        kept->error = EFBIG;
    if (!kept->error && !disk_has_room(kept->file, CHUNK_BYTES, 0))
        kept->error = errno;
    size_t size = kept->error ? 0 : block_append(kept->file, kind, track, chunk);
    if (!size && !kept->error)
        kept->error = errno;
    kept->room -= MIN(size, kept->room);
}

// Tracks are numbered by when their first chunk was opened, so that goes into every kept one.
static void write_chunk(struct kept_file *kept, const struct track *track, bool is_inside_call) {
    struct kept_track *own = &kept->tracks[track->index];
    if (own->chunk)
        write_block(kept, BLOCK_KEPT, track->index, own->chunk);
    else
        own->chunk = g_new(struct chunk, 1);
    own->chunk->header =
        (struct chunk_header){.sequence = own->sequence++,
                              .opened = track_chunk(track, 0)->block.chunk.opened,
                              .failures = 1,
                              .began_back = is_inside_call ? ++own->chunks_in_call : 0};
}

static void add_record(struct kept_file *kept, const struct call *call, const struct record *record,
                       bool is_inside_call) {
    struct kept_track *own = &kept->tracks[call->track->index];
    if (!own->chunk || own->chunk->header.used + record->size > CHUNK_CAPACITY) {
        write_chunk(kept, call->track, is_inside_call);
        own->chunk->header.calls_before = call->number - !is_inside_call;
    }
    if (record->size > CHUNK_CAPACITY)
        return;
    memcpy(own->chunk->records + own->chunk->header.used, record, record->size);
    own->chunk->header.used += record->size;
}

void kept_add_call(struct kept_file *kept, const struct call *call) {
    const struct process *process = kept->process;
    const uint8_t *at = call_records(call);
    double ticks = ((double)(call->start_ns - process->start_ns) + 0.5) / process->ns_per_tick;
    struct resume_record resume = {{{RECORD_THREAD, 0, sizeof resume},
                                    call->tid,
                                    process->first_clock.ticks + (uint64_t)llround(ticks) -
                                        ((const struct enter_record *)at)->elapsed},
                                   call->number - 1};
    add_record(kept, call, &resume.thread.record, false);
    kept->tracks[call->track->index].chunks_in_call = 0;
    for (const struct record *record; (record = record_at(at, call->notes_end)); at += record->size)
        if (record->kind != RECORD_THREAD || at < call->notes)
            add_record(kept, call, record, true);
    kept->tracks[call->track->index].calls += call->size;
    kept->roots++;
}

static void copy_blocks(struct kept_file *kept, const char *path) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    struct block_header block;
    if (file < 0) {
        kept->error = errno == ENOENT ? kept->error : errno;
        return;
    }
    struct chunk *chunk = g_new(struct chunk, 1);
    fstat(file, &status);
    for (off_t offset = 0; block_read_header(file, offset, status.st_size, &block) == BLOCK_FOUND;
         offset += (off_t)sizeof block + block.stored) {
        bool is_cut = block.kind == BLOCK_CHUNK && block.track < kept->process->tracks->len &&
                      block.chunk.sequence < kept->tracks[block.track].first_sequence;
        chunk->header = block.chunk;
        if (!is_cut && block.kind != BLOCK_KEPT && block.kind != BLOCK_CUT &&
            block.kind != BLOCK_ALIVE && block_read(file, offset, &block, chunk->records))
            write_block(kept, block.kind, block.track, chunk);
    }
    g_free(chunk);
    close(file);
}

static void write_cut(struct kept_file *kept, const json_t *cut) {
    char *text = json_dumps(cut, JSON_COMPACT);
    struct chunk *chunk = g_new0(struct chunk, 1);
    for (size_t at = 0, size = strlen(text); at < size; at += chunk->header.used) {
        chunk->header.used = (uint32_t)MIN(size - at, CHUNK_CAPACITY);
        memcpy(chunk->records, text + at, chunk->header.used);
        write_block(kept, BLOCK_CUT, 0, chunk);
    }
    g_free(chunk);
    free(text);
}

int kept_commit(struct kept_file *kept, int64_t until_ns, const uint64_t *cuts, json_t *saved_state,
                const GPtrArray *replaced_packs) {
    json_t *tracks = json_array();
    FOR_EACH (const struct track, track, kept->process->call_tracks) {
        struct kept_track *own = &kept->tracks[track->index];
        uint64_t cut = MAX(cuts[track->index], track->cut);
        const struct chunk_location *next = track_chunk(track, track_chunk_of(track, cut + 1));
        own->first_sequence =
            next->block.kind == BLOCK_KEPT ? track->first_sequence : next->block.chunk.sequence;
        if (!own->chunk)
            write_chunk(kept, track, false);
        write_block(kept, BLOCK_KEPT, track->index, own->chunk);
        g_free(own->chunk);
        struct cut_track row = {cut, own->first_sequence, cut - own->calls};
        json_array_append_new(tracks, row_save(track->index, &row, SAVED(cut_track)));
    }
    const struct track *work = kept->process->work_track;
    if (work && work->chunks->len) {
        unsigned first = 0;
        while (first + 1 < work->chunks->len &&
               process_time_ns(kept->process,
                               track_chunk(work, first + 1)->block.chunk.opened.ticks) < until_ns)
            first++;
        uint64_t sequence = track_chunk(work, first)->block.chunk.sequence;
        kept->tracks[work->index].first_sequence = sequence;
        struct cut_track row = {.first_sequence = sequence};
        json_array_append_new(tracks, row_save(work->index, &row, SAVED(cut_track)));
    }
    json_auto_t *cut = json_pack("{so sI sO*}", "streams", tracks, "kept", (json_int_t)kept->roots,
                                 "tallies", saved_state);
    write_cut(kept, cut);
    copy_blocks(kept, kept->path);
    FOR_EACH (const char, pack, replaced_packs)
        copy_blocks(kept, pack);
    int error = kept->error;
    if (kept->file >= 0 &&
        (close(kept->file) != 0 || (!error && rename(kept->partial, kept->path))))
        error = errno;
    unlink(kept->partial);
    g_free(kept->path);
    g_free(kept->partial);
    g_free(kept->tracks);
    g_free(kept);
    return error;
}
