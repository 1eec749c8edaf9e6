#include "tracer/read/files.h"

#include "tracer/format/names.h"
#include "tracer/read/each.h"
#include "tracer/read/resources.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool ring_file_map(struct ring_file *ring, const char *path, bool is_writable) {
    if (ring->header && __atomic_load_n(&ring->header->tracks, __ATOMIC_ACQUIRE) == ring->tracks)
        return true;
    errno = 0;
    int file = open(path, (is_writable ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    struct ring_header *header = MAP_FAILED;
    if (file >= 0 && fstat(file, &status) == 0 && status.st_size >= PAGE_BYTES)
        header = mmap(NULL, (size_t)status.st_size, PROT_READ | (is_writable ? PROT_WRITE : 0),
                      MAP_SHARED, file, 0);
    if (header == MAP_FAILED)
        exit_if_exhausted("a process's newest records");
    if (file >= 0)
        close(file);
    if (header == MAP_FAILED)
        return ring->header != NULL;
    ring_file_unmap(ring);
    *ring = (struct ring_file){header, (size_t)status.st_size, 0};
    madvise(header, ring->size, MADV_RANDOM);
    if (__atomic_load_n(&header->magic, __ATOMIC_ACQUIRE) != RING_MAGIC ||
        header->version > TRACE_VERSION) {
        ring_file_unmap(ring);
        return false;
    }
    size_t room = (ring->size - PAGE_BYTES) / sizeof(struct ring_slot);
    ring->tracks = (uint32_t)MIN(MIN(room, MAX_TRACKS), header->tracks);
    return true;
}

void ring_file_unmap(struct ring_file *ring) {
    if (ring->header)
        munmap(ring->header, ring->size);
    *ring = (struct ring_file){0};
}

struct ring_slot *ring_file_slot(const struct ring_file *ring, uint32_t track) {
    return (struct ring_slot *)((char *)ring->header + PAGE_BYTES) + track;
}

bool ring_file_copy(const struct ring_slot *slot, uint64_t sequence, struct chunk *copy) {
    const struct chunk *chunk = &slot->chunks[sequence % RING_CHUNKS];
    if (__atomic_load_n(&chunk->header.sequence, __ATOMIC_ACQUIRE) != sequence)
        return false;
    uint32_t used = __atomic_load_n(&chunk->header.used, __ATOMIC_ACQUIRE);
    memcpy(copy, chunk, offsetof(struct chunk_header, used));
    memcpy(copy->records, chunk->records, MIN(used, CHUNK_CAPACITY));
    copy->header.failures = __atomic_load_n(&chunk->header.failures, __ATOMIC_RELAXED);
    copy->header.began_back = chunk->header.began_back;
    copy->header.used = MIN(used, CHUNK_CAPACITY);
    // The writer changes the sequence before it reuses a chunk, so a copy that raced is seen here.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return __atomic_load_n(&chunk->header.sequence, __ATOMIC_RELAXED) == sequence;
}

void ring_file_count(const struct ring_file *ring, uint64_t *counted) {
    for (uint32_t track = CATALOG_TRACK + 1; track < ring->tracks; track++)
        for (size_t i = 0; i < MAX_FUNCTIONS; i++)
            counted[i] += ring_file_slot(ring, track)->counted[i];
}

GPtrArray *directory_names(const char *directory) {
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
    DIR *entries = opendir(directory);
    if (!entries) {
        exit_if_exhausted("a directory");
        return names;
    }
    for (const struct dirent *entry; (entry = readdir(entries));)
        g_ptr_array_add(names, g_strdup(entry->d_name));
    closedir(entries);
    return names;
}

GHashTable *files_by_stem(const char *directory, const char *suffix) {
    char tag[TAG_BYTES];
    name_read_tag(directory, tag);
    GHashTable *files =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) names = directory_names(directory);
    FOR_EACH (const char, name, names) {
        if (!name_is_ours(name, tag, suffix))
            continue;
        size_t length = MIN(strcspn(name, PART_MARK), strlen(name) - strlen(suffix));
        g_autofree char *stem = g_strdup_printf("%s/%.*s", directory, (int)length, name);
        if (!g_hash_table_contains(files, stem))
            g_hash_table_insert(files, g_strdup(stem), g_ptr_array_new_with_free_func(g_free));
        g_ptr_array_add(g_hash_table_lookup(files, stem), g_build_filename(directory, name, NULL));
    }
    return files;
}

bool file_replace(const char *path, const void *bytes, size_t size) {
    // Renaming over a file makes GLib wait for the disk, which would hold up the end of every run.
    g_autofree char *partial = g_strdup_printf("%s.%d-%x.partial", path, getpid(), g_random_int());
    if (g_file_set_contents_full(partial, bytes, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600,
                                 NULL) &&
        rename(partial, path) == 0)
        return true;
    unlink(partial);
    return false;
}
