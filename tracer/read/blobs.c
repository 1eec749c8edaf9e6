#include "tracer/read/blobs.h"

#include "tracer/read/resources.h"

#include <errno.h>

struct blobs {
    GMappedFile *file;
    GHashTable *headers; // by id
};

struct blobs *blobs_open(const struct process *process) {
    g_autofree char *path = g_strconcat(process->stem, DATA_SUFFIX, NULL);
    struct blobs *blobs = g_new(struct blobs, 1);
    errno = 0;
    blobs->file =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, FALSE, NULL) : NULL;
    if (!blobs->file)
        exit_if_exhausted("the captured data");
    blobs->headers = g_hash_table_new(hash_number, NULL);
    size_t size = blobs->file ? g_mapped_file_get_length(blobs->file) : 0;
    struct blob_header header;
    for (size_t at = 0; size - at >= sizeof header; at += sizeof header + header.size) {
        char *stored = g_mapped_file_get_contents(blobs->file) + at;
        memcpy(&header, stored, sizeof header);
        if (header.size > size - at - sizeof header)
            break;
        g_hash_table_insert(blobs->headers, KEY(header.id), stored);
    }
    return blobs;
}

void blobs_close(struct blobs *blobs) {
    g_clear_pointer(&blobs->file, g_mapped_file_unref);
    g_hash_table_unref(blobs->headers);
    g_free(blobs);
}

const uint8_t *blobs_find(const struct blobs *blobs, uint64_t id, size_t *size) {
    const uint8_t *stored = g_hash_table_lookup(blobs->headers, KEY(id));
    struct blob_header header = {0};
    if (stored)
        memcpy(&header, stored, sizeof header);
    *size = header.size;
    return stored ? stored + sizeof header : NULL;
}

// The window that reaches farthest from the address.
static uint64_t find_window(const struct call *call, bool is_after, uint64_t address,
                            struct note_captured *found) {
    struct event note;
    uint64_t reach = 0;
    for (const uint8_t *at = NULL; call_next_note(call, NOTE_CAPTURED, &at, &note);) {
        struct note_captured window = read_note_captured(&note);
        uint64_t offset = address - window.address;
        if (window.is_after == is_after && offset < window.size && window.size - offset > reach) {
            reach = window.size - offset;
            *found = window;
        }
    }
    return reach;
}

uint64_t captured_size(const struct call *call, bool is_after, uint64_t address) {
    return find_window(call, is_after, address, &(struct note_captured){0});
}

bool blobs_read_memory(const struct blobs *blobs, const struct call *call, bool is_after,
                       uint64_t address, uint64_t size, uint8_t *to) {
    struct note_captured window = {0};
    size_t list_size = 0;
    if (find_window(call, is_after, address, &window) < size)
        return false;
    uint64_t start = window.address;
    const uint8_t *list = blobs_find(blobs, window.pages, &list_size);
    for (uint64_t at = address, end = address + size, part; at < end; at += part) {
        uint64_t index = at / CAPTURE_PAGE_BYTES - start / CAPTURE_PAGE_BYTES;
        uint64_t skip = at - MAX(start, at - at % CAPTURE_PAGE_BYTES);
        size_t page_size = 0;
        const uint8_t *page =
            index < list_size / 8
                ? blobs_find(blobs, (uint64_t)api_read_integer(list + 8 * index, 8, false),
                             &page_size)
                : NULL;
        if (!page || skip >= page_size)
            return false;
        part = MIN(page_size - skip, end - at);
        memcpy(to + (at - address), page + skip, part);
    }
    return true;
}
