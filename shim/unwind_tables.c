// Before GCC 12, the unwinder finds a function's tables with dl_iterate_phdr, which lists only the
// caller's namespace: for the shim, none of the program. This one, which only the shim's own copy
// of the unwinder sees, offers the object that has the address.

#include <dlfcn.h>
#include <link.h>
#include <stddef.h>

// The unwinder's `data` begins with the address that it is looking for.
__attribute__((used, visibility("hidden"))) int
dl_iterate_phdr(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
    struct dl_find_object found;
    if (_dl_find_object(*(void **)data, &found) != 0)
        return 0;
    const Elf64_Ehdr *header = found.dlfo_map_start;
    struct dl_phdr_info info = {
        .dlpi_addr = found.dlfo_link_map->l_addr,
        .dlpi_phdr = (const Elf64_Phdr *)((const char *)header + header->e_phoff),
        .dlpi_phnum = header->e_phnum,
    };
    // Without the fields that count loads, the unwinder keeps no cache.
    return callback(&info, offsetof(struct dl_phdr_info, dlpi_adds), data);
}
