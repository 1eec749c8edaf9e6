#include "shim/base/object.h"

#include "tracer/format/format.h"
#include "tracer/write/peek.h"

#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>

struct object objects[MAX_OBJECTS];
size_t object_count;

static void find_segments(struct object *object) {
    const char *base = (const char *)object->map->l_addr;
    Elf64_Ehdr header;
    if (peek(&header, base, sizeof header) && memcmp(&header, ELFMAG, SELFMAG) == 0) {
        const Elf64_Phdr *segments = (const Elf64_Phdr *)(base + header.e_phoff);
        if (peek_probe(segments, header.e_phnum * sizeof *segments)) {
            object->segments = segments;
            object->segment_count = header.e_phnum;
        }
    } else if (object == objects) {
        object->segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
        object->segment_count = getauxval(AT_PHNUM);
    }
    object->start = UINTPTR_MAX;
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type == PT_GNU_EH_FRAME)
            object->unwind_index = object->map->l_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        object->start = MIN(object->start, object->map->l_addr + segment->p_vaddr);
        object->end = MAX(object->end, object->map->l_addr + segment->p_vaddr + segment->p_memsz);
    }
}

static void read_dynamic_section(struct object *object) {
    const Elf64_Dyn *soname = NULL;
    uintptr_t bias = object->map->l_addr;
    for (const Elf64_Dyn *entry = object->map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        // The loader has added the bias, unless the section is read-only.
        void *address = (void *)(entry->d_un.d_ptr + (entry->d_un.d_ptr < bias ? bias : 0));
        if (entry->d_tag == DT_SYMTAB)
            object->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            object->names = address;
        else if (entry->d_tag == DT_GNU_HASH)
            object->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            object->hash = address;
        else if (entry->d_tag == DT_VERSYM)
            object->versions = address;
        else if (entry->d_tag == DT_JMPREL)
            object->imports = address;
        else if (entry->d_tag == DT_PLTRELSZ)
            object->import_count = entry->d_un.d_val / sizeof *object->imports;
        else if (entry->d_tag == DT_FLAGS)
            object->has_static_tls = entry->d_un.d_val & DF_STATIC_TLS;
        else if (entry->d_tag == DT_SONAME)
            soname = entry;
    }
    object->soname = soname && object->names ? object->names + soname->d_un.d_val : "";
}

struct object *object_add(struct link_map *map) {
    static uint64_t last_id;
    size_t at = object_count;
    // Bindings point at GPU libraries for good, so only the places of others are reused.
    for (size_t i = 0; at == MAX_OBJECTS && i < MAX_OBJECTS; i++)
        if (!objects[i].map && !objects[i].is_gpu_library)
            at = i;
    if (at == MAX_OBJECTS)
        return NULL;
    struct object *object = &objects[at];
    *object = (struct object){.map = map, .id = ++last_id, .bias = map->l_addr};
    object_count = MAX(object_count, at + 1);
    find_segments(object);
    read_dynamic_section(object);
    return object;
}

struct object *object_at(uintptr_t address) {
    for (struct object *object = objects; object < objects + object_count; object++)
        if (address >= object->start && address < object->end && object->map)
            return object;
    return NULL;
}

void **object_import(const struct object *object, const char *name) {
    for (size_t i = 0; object->imports && i < object->import_count; i++) {
        const Elf64_Sym *symbol = &object->symbols[ELF64_R_SYM(object->imports[i].r_info)];
        if (strcmp(object->names + symbol->st_name, name) == 0)
            return (void **)(object->bias + object->imports[i].r_offset);
    }
    return NULL;
}

struct gnu_table {
    uint32_t bucket_count, first_symbol;
    const uint32_t *buckets;
    const uint32_t *chain; // indexed by symbol; the low bit ends a bucket
};

static struct gnu_table gnu_table(const uint32_t *words) {
    const uint32_t *buckets = words + 4 + (size_t)words[2] * 2;
    return (struct gnu_table){words[0], words[1], buckets, buckets + words[0] - words[1]};
}

size_t object_symbol_count(const struct object *object) {
    if (!object->gnu_hash)
        return object->hash ? object->hash[1] : 0;
    struct gnu_table table = gnu_table(object->gnu_hash);
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = MAX(last, table.buckets[i]);
    if (last < table.first_symbol || last == 0)
        return 0;
    while (!(table.chain[last] & 1))
        last++;
    return (size_t)last + 1;
}

Elf64_Sym *object_find(const struct object *object, const char *name, const Elf64_Sym *previous) {
    size_t at = 0;
    size_t end = object->gnu_hash ? 0 : object_symbol_count(object);
    if (object->gnu_hash && object->gnu_hash[0]) {
        struct gnu_table table = gnu_table(object->gnu_hash);
        uint32_t hash = 5381;
        for (const char *letter = name; *letter; letter++)
            hash = hash * 33 + (unsigned char)*letter;
        at = end = table.buckets[hash % table.bucket_count];
        for (bool is_last = at == 0; !is_last; end++)
            is_last = table.chain[end] & 1;
    }
    for (at = previous ? (size_t)(previous - object->symbols) + 1 : at; at < end; at++) {
        Elf64_Sym *symbol = &object->symbols[at];
        if (symbol->st_shndx != SHN_UNDEF && strcmp(object->names + symbol->st_name, name) == 0)
            return symbol;
    }
    return NULL;
}

void *object_address(const struct object *object, const char *name) {
    const Elf64_Sym *symbol = object && object->map ? object_find(object, name, NULL) : NULL;
    return symbol ? (void *)(object->map->l_addr + symbol->st_value) : NULL;
}

const struct object *object_defining(const char *name) {
    for (const struct object *object = objects; object < objects + object_count; object++)
        if (object_address(object, name))
            return object;
    return NULL;
}

bool object_unlock_symbols(const struct object *object, bool is_writable) {
    uintptr_t start = (uintptr_t)object->symbols;
    uintptr_t end = (uintptr_t)(object->symbols + object_symbol_count(object));
    for (size_t i = 0; i < object->segment_count; i++) {
        const Elf64_Phdr *segment = &object->segments[i];
        if (segment->p_type != PT_LOAD ||
            start - object->map->l_addr - segment->p_vaddr >= segment->p_memsz)
            continue;
        // Execute permission is never dropped, because SELinux may refuse to give it back.
        int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
                         (is_writable || segment->p_flags & PF_W ? PROT_WRITE : 0);
        start -= start % getauxval(AT_PAGESZ);
        return mprotect((void *)start, end - start, protection) == 0;
    }
    return false;
}

void object_hook(const struct object *object, const char *name, void *replacement, void *real) {
    enum { IS_OLD_VERSION = 0x8000 };
    Elf64_Sym *symbol = NULL;
    while ((symbol = object_find(object, name, symbol)) && object->versions &&
           object->versions[symbol - object->symbols] & IS_OLD_VERSION)
        ;
    if (!symbol || *(void **)real)
        return;
    uint64_t value = symbol->st_value;
    *(void **)real = (void *)(object->map->l_addr + value);
    for (symbol = NULL; (symbol = object_find(object, name, symbol));)
        if (symbol->st_value == value)
            object_redirect(object, symbol, replacement);
}
