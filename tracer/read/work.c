#include "tracer/read/work.h"

#include "tracer/read/process.h"

static int compare_work(const void *first, const void *second) {
    const struct work *a = first;
    const struct work *b = second;
    return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a->start_ns, b->start_ns);
}

GArray *work_read(const struct process *process) {
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct work));
    uint8_t *records = process->work_track ? g_malloc(CHUNK_CAPACITY) : NULL;
    for (unsigned i = 0; records && i < process->work_track->chunks->len; i++) {
        const struct chunk_location *location = track_chunk(process->work_track, i);
        const uint8_t *end =
            records + (chunk_read(process, location, records) ? location->block.chunk.used : 0);
        const struct record *record;
        struct event event;
        for (const uint8_t *at = records; (record = record_at(at, end)); at += record->size) {
            if (!event_parse(record, &event) || event.kind != NOTE_DEVICE_WORK)
                continue;
            struct note_device_work done = read_note_device_work(&event);
            uint64_t since_start = done.monotonic_ns - process->first_clock.monotonic_ns;
            struct work work = {process->start_ns + (int64_t)(since_start & INT64_MAX / 8),
                                (int64_t)(done.duration_ns & INT64_MAX >> 16),
                                done.detail,
                                (uint32_t)done.id,
                                (uint32_t)done.cuda_stream,
                                (uint16_t)done.kind,
                                (uint16_t)done.device};
            g_array_append_val(all, work);
        }
    }
    g_free(records);
    g_array_sort(all, compare_work);
    return all;
}

static unsigned first_with_id(const GArray *all, uint32_t id) {
    unsigned low = 0;
    for (unsigned high = all->len; low < high;) {
        unsigned middle = (low + high) / 2;
        if (g_array_index(all, struct work, middle).id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// `*at` has the place among the note's ids in its upper half, and among that id's work below.
const struct work *work_of_call(const GArray *all, const struct call *call, uint64_t *at) {
    struct event note;
    if (!all->len || !call_note(call, NOTE_WORK, &note))
        return NULL;
    struct note_work queued = read_note_work(&note);
    for (size_t which; (which = *at >> 32) < queued.ids_count; *at = (uint64_t)(which + 1) << 32) {
        uint32_t id = (uint32_t)queued.ids[which];
        uint64_t index = (uint64_t)first_with_id(all, id) + (uint32_t)*at;
        if (index < all->len && g_array_index(all, struct work, index).id == id) {
            ++*at;
            return &g_array_index(all, struct work, index);
        }
    }
    return NULL;
}

const char *work_name(const struct process *process, const struct work *work) {
    // By CUpti_ActivityMemcpyKind.
    static const char *const copies[] = {[1] = "copy to device",
                                         "copy to host",
                                         [8] = "copy on device",
                                         "copy on host",
                                         "copy to peer"};
    const struct event *name = g_hash_table_lookup(process->work_names, KEY(work->detail));
    if (work->kind == WORK_KERNEL)
        return name ? read_event_work_name(name).name : "(no name)";
    size_t copy = work->kind - WORK_COPY;
    return work->kind == WORK_FILL                       ? "fill"
           : copy < G_N_ELEMENTS(copies) && copies[copy] ? copies[copy]
                                                         : "copy";
}
