// How the shim's own copy of the unwinder finds a function's tables. glibc's dl_iterate_phdr lists
// only the caller's namespace, so none of the program; and _dl_find_object is not in every glibc.

#include "shim/object.h"

#include <dlfcn.h>
#include <stddef.h>

#define PRIVATE __attribute__((used, visibility("hidden")))

extern const Elf64_Ehdr __ehdr_start;
extern const char __etext[];

static bool find(uintptr_t address, struct dl_phdr_info *info) {
    const char *own = (const char *)&__ehdr_start;
    if (address >= (uintptr_t)own && address < (uintptr_t)__etext) {
        *info = (struct dl_phdr_info){.dlpi_addr = (uintptr_t)own,
                                      .dlpi_phdr = (const Elf64_Phdr *)(own + __ehdr_start.e_phoff),
                                      .dlpi_phnum = __ehdr_start.e_phnum};
        return true;
    }
    for (const struct object *object = objects; object < objects + object_count; object++) {
        if (address >= object->start && address < object->end && object->map) {
            *info = (struct dl_phdr_info){.dlpi_addr = object->bias,
                                          .dlpi_phdr = object->segments,
                                          .dlpi_phnum = (Elf64_Half)object->segment_count};
            return true;
        }
    }
    return false;
}

// Before GCC 12. The unwinder's `data` begins with the address that it is looking for.
PRIVATE int dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
    struct dl_phdr_info info;
    // Without the fields that count loads, the unwinder keeps no cache.
    return find(*(uintptr_t *)data, &info)
               ? callback(&info, offsetof(struct dl_phdr_info, dlpi_adds), data)
               : 0;
}

// From GCC 12 on, even where glibc's headers do not have it.
#ifndef DLFO_EH_SEGMENT_TYPE
struct dl_find_object {
    void *unused[4], *dlfo_eh_frame;
};
#endif

PRIVATE int _dl_find_object(void *address, struct dl_find_object *result) {
    struct dl_phdr_info info;
    *result = (struct dl_find_object){0};
    if (!find((uintptr_t)address, &info))
        return -1;
    for (size_t i = 0; i < info.dlpi_phnum; i++)
        if (info.dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            result->dlfo_eh_frame = (void *)(info.dlpi_addr + info.dlpi_phdr[i].p_vaddr);
    return 0;
}
