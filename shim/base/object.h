// The executables and libraries that the loader has mapped, and their dynamic symbols.
#pragma once

#include "tracer/api/api.h"

#include <link.h>
#include <time.h>

struct object {
    struct link_map *map; // NULL once it is unloaded
    uint64_t id;
    uintptr_t bias, start, end;
    uintptr_t unwind_index; // its .eh_frame_hdr, or zero
    const Elf64_Phdr *segments;
    size_t segment_count;
    Elf64_Sym *symbols;
    const char *names, *soname;
    const uint32_t *gnu_hash, *hash;
    const Elf64_Versym *versions;
    const Elf64_Rela *imports;
    size_t import_count;

    uint64_t file_size;
    struct timespec file_time;
    bool is_in_catalog; // for good
    bool is_in_a_stack; // one that has been recorded
    bool has_static_tls, is_gpu_library, is_described_release, version_was_asked;
    enum library_id library;
    unsigned major; // of the description that is used for it
};

enum { MAX_OBJECTS = 4096 };

// The first is the program. The loader's lock is held wherever these change.
extern struct object objects[MAX_OBJECTS];
extern size_t object_count;

// NULL if there is no room.
struct object *object_add(struct link_map *map);

// The loaded one that holds this address, or NULL.
struct object *object_at(uintptr_t address);

size_t object_symbol_count(const struct object *object);
// The next definition of `name` after `previous`, which is NULL at first.
Elf64_Sym *object_find(const struct object *object, const char *name, const Elf64_Sym *previous);
// Its address, or NULL.
void *object_address(const struct object *object, const char *name);

// The first loaded one that defines it, or NULL.
const struct object *object_defining(const char *name);

// Where the object keeps the address of a function of another; or NULL.
void **object_import(const struct object *object, const char *name);

// Makes the symbol table writable, or as it was. Returns false if that is refused.
bool object_unlock_symbols(const struct object *object, bool is_writable);

// Makes every later binding of the symbol reach `address`.
static inline void object_redirect(const struct object *object, Elf64_Sym *symbol,
                                   const void *address) {
    symbol->st_value = (uintptr_t)address - object->map->l_addr;
}

// Redirects a function's current version, while the symbols are unlocked, and stores the real one.
// It does nothing if `*real` is known already. Only a function that does not look at its caller can
// be hooked.
void object_hook(const struct object *object, const char *name, void *replacement, void *real);
