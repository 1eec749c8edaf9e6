#include "tracer/api/library.h"

#include <stdlib.h>
#include <string.h>

static bool is_file(const char *name, const char *stem) {
    size_t length = strcspn(stem, "*");
    const char *rest = name + length;
    if (strncmp(name, stem, length) != 0)
        return false;
    // Wheels rename the libraries that they bundle: libcudart-d0da41ae.so.11.0.
    size_t digits = *rest == '-' ? strspn(rest + 1, "0123456789abcdef") : 0;
    if (digits >= 8)
        rest += 1 + digits;
    return stem[length] || strncmp(rest, ".so", 3) == 0 || strncmp(rest, ".alt.so", 7) == 0;
}

bool library_of_file(const char *path, enum library_id *id, unsigned *major) {
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    FOR_EACH_LIBRARY (library) {
        for (const char *const *stem = library->files; *stem; stem++) {
            if (!is_file(name, *stem))
                continue;
            const char *version = strstr(name, ".so.");
            *id = (enum library_id)(library - api_libraries);
            *major = version ? (unsigned)strtoul(version + 4, NULL, 10) : NO_MAJOR;
            return true;
        }
    }
    return false;
}

bool library_owns(const struct api_library *library, const char *symbol) {
    const char *name = symbol + strspn(symbol, "_");
    size_t length = strlen(library->prefix);
    return strncmp(name, library->prefix, length) == 0 && name[length] >= 'A' &&
           name[length] <= 'Z';
}
