#include "tracer/api/device_code.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#define WRAPPER_MAGIC UINT32_C(0x466243b1)
#define FAT_MAGIC UINT32_C(0xba55ed50)

struct fat_wrapper {
    uint32_t magic, version;
    uint64_t data;
};

struct fat_header {
    uint32_t magic;
    uint16_t version, header_size;
    uint64_t size;
};

struct fat_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size, options_offset;
    uint16_t minor, major;
    uint32_t architecture, name_offset, name_size;
    uint64_t flags;
};

enum {
    FAT_EXACT_ARCHITECTURE = 0x100000,
    FAT_FAMILY = 0x200000,
    MAX_FAT_ENTRIES = 4096,
    PTX_HEAD_BYTES = 1024
};

static void add(struct code_targets *found, struct code_target target) {
    for (size_t i = 0; i < found->count; i++)
        if (memcmp(&found->targets[i], &target, sizeof target) == 0)
            return;
    if (found->count < MAX_CODE_TARGETS)
        found->targets[found->count++] = target;
}

static uint64_t read_fat(code_reader *read, const void *source, uint64_t position,
                         struct code_targets *found) {
    struct fat_header header;
    if (!read(source, position, &header, sizeof header) || header.magic != FAT_MAGIC)
        return 0;
    uint64_t at = position + header.header_size;
    uint64_t end = at + header.size;
    struct fat_entry entry;
    for (int i = 0; i < MAX_FAT_ENTRIES && at < end && read(source, at, &entry, sizeof entry) &&
                    entry.header_size >= sizeof entry;
         i++) {
        uint64_t exact = entry.flags & FAT_EXACT_ARCHITECTURE ? CODE_EXACT_ARCHITECTURE
                         : entry.flags & FAT_FAMILY           ? CODE_FAMILY
                                                              : 0;
        uint64_t version = entry.kind == CODE_PTX ? entry.major * 10U + entry.minor : 0;
        if (entry.kind == CODE_PTX || entry.kind == CODE_MACHINE)
            add(found, (struct code_target){entry.kind | exact, entry.architecture, version});
        at += entry.header_size + entry.size;
    }
    return end > position ? end : 0;
}

static void read_cubin(const Elf64_Ehdr *header, struct code_targets *found) {
    // Version 8 of the cubin ABI moved the architecture to the second byte.
    unsigned shift = header->e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
    if (header->e_machine == EM_CUDA)
        add(found, (struct code_target){CODE_MACHINE, header->e_flags >> shift & 0xff, 0});
}

static void read_ptx(code_reader *read, const void *source, uint64_t position,
                     struct code_targets *found) {
    char head[PTX_HEAD_BYTES] = "";
    for (size_t i = 0; i + 1 < sizeof head; i++)
        if (!read(source, position + i, &head[i], 1) || !head[i])
            break;
    const char *version = strstr(head, ".version ");
    const char *target = strstr(head, ".target sm_");
    if (!version || !target)
        return;
    char *end;
    uint64_t number = strtoul(version + strlen(".version "), &end, 10) * 10;
    number += *end == '.' ? strtoul(end + 1, NULL, 10) : 0;
    uint64_t architecture = strtoul(target + strlen(".target sm_"), &end, 10);
    uint64_t exact = *end == 'a' ? CODE_EXACT_ARCHITECTURE : *end == 'f' ? CODE_FAMILY : 0;
    add(found, (struct code_target){CODE_PTX | exact, architecture, number});
}

uint64_t device_code_read(code_reader *read, const void *source, uint64_t position,
                          struct code_targets *found) {
    struct fat_wrapper start;
    Elf64_Ehdr elf;
    if (!read(source, position, &start, sizeof start))
        return 0;
    if (start.magic == WRAPPER_MAGIC || start.magic == FAT_MAGIC)
        return read_fat(read, source, start.magic == FAT_MAGIC ? position : start.data, found);
    if (memcmp(&start, ELFMAG, SELFMAG) != 0)
        read_ptx(read, source, position, found);
    else if (read(source, position, &elf, sizeof elf))
        read_cubin(&elf, found);
    return 0;
}

uint64_t device_code_extent(code_reader *read, const void *source, uint64_t *start) {
    struct fat_wrapper wrapper;
    struct fat_header fat;
    Elf64_Ehdr elf;
    if (read(source, *start, &wrapper, sizeof wrapper) && wrapper.magic == WRAPPER_MAGIC)
        *start = wrapper.data;
    if (read(source, *start, &fat, sizeof fat) && fat.magic == FAT_MAGIC)
        return fat.header_size + fat.size;
    if (read(source, *start, &elf, sizeof elf) && memcmp(&elf, ELFMAG, SELFMAG) == 0) {
        // One of the two tables comes last.
        uint64_t sections = elf.e_shoff + (uint64_t)elf.e_shnum * elf.e_shentsize;
        uint64_t segments = elf.e_phoff + (uint64_t)elf.e_phnum * elf.e_phentsize;
        return sections > segments ? sections : segments;
    }
    char letter;
    for (uint64_t size = 0; read(source, *start + size, &letter, 1); size++)
        if (!letter)
            return size + 1;
    return 0;
}
