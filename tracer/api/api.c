#include "tracer/api/api.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *title, *file, *prefix;
} libraries[API_LIBRARY_COUNT] = {
    [API_DRIVER] = {"driver", "the driver", "libcuda", "cu"},
    [API_RUNTIME] = {"runtime", "the CUDA runtime", "libcudart", "cuda"},
    [API_CUBLAS] = {"cublas", "cuBLAS", "libcublas", "cublas"},
    [API_CUBLASLT] = {"cublasLt", "cuBLASLt", "libcublasLt", "cublasLt"},
    [API_CUDNN] = {"cudnn", "cuDNN", "libcudnn", "cudnn"},
    [API_CUFFT] = {"cufft", "cuFFT", "libcufft", "cufft"},
    [API_CURAND] = {"curand", "cuRAND", "libcurand", "curand"},
    [API_CUSOLVER] = {"cusolver", "cuSOLVER", "libcusolver", "cusolver"},
    [API_CUSPARSE] = {"cusparse", "cuSPARSE", "libcusparse", "cusparse"},
    [API_NCCL] = {"nccl", "NCCL", "libnccl", "nccl"},
    [API_NVRTC] = {"nvrtc", "NVRTC", "libnvrtc", "nvrtc"},
    [API_NVJITLINK] = {"nvJitLink", "nvJitLink", "libnvJitLink", "nvJitLink"},
    [API_NVTX] = {"nvtx", "NVTX", "", "nvtx"},
};

const char *api_library_name(enum api_library library) {
    return libraries[library].name;
}

const char *api_library_title(enum api_library library) {
    return libraries[library].title;
}

const char *api_library_file(enum api_library library) {
    return libraries[library].file;
}

// Whether `rest` can follow the library's stem in a file name.
static bool continues_name(enum api_library library, const char *rest) {
    if (library == API_CUDNN && *rest == '_')
        return true;
    if (library == API_CUSOLVER && strncmp(rest, "Mg", 2) == 0)
        rest += 2;
    // Wheels rename the libraries that they bundle: libcudart-d0da41ae.so.11.0.
    size_t digits = *rest == '-' ? strspn(rest + 1, "0123456789abcdef") : 0;
    if (digits >= 8)
        rest += 1 + digits;
    return strncmp(rest, ".so", 3) == 0 || strncmp(rest, ".alt.so", 7) == 0;
}

bool api_library_of_file(const char *path, enum api_library *library, unsigned *major) {
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    for (enum api_library each = 0; each < API_NVTX; each++) {
        size_t length = strlen(libraries[each].file);
        if (strncmp(name, libraries[each].file, length) != 0 ||
            !continues_name(each, name + length))
            continue;
        const char *version = strstr(name, ".so.");
        *library = each;
        *major = version ? (unsigned)strtoul(version + 4, NULL, 10) : 0;
        return true;
    }
    return false;
}

bool api_library_owns(enum api_library library, const char *symbol) {
    const char *name = symbol + strspn(symbol, "_");
    size_t length = strlen(libraries[library].prefix);
    return strncmp(name, libraries[library].prefix, length) == 0 && name[length] >= 'A' &&
           name[length] <= 'Z';
}

unsigned api_nearest_major(const struct api *api, enum api_library library, unsigned major) {
    uint32_t described = 0;
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++)
        if (api_function(api, i)->library == library)
            described |= api_function(api, i)->majors;
    unsigned nearest = 0;
    for (unsigned each = 1; each < 32; each++)
        if (described >> each & 1 && (nearest == 0 || major == 0 || each <= major))
            nearest = each;
    return nearest;
}

// The first entry of a sorted section whose name is not before `name`. Entries begin with it.
static uint32_t lower_bound(const struct api *api, enum api_section section, size_t entry_size,
                            const char *name) {
    const char *entries = (const char *)api + api->sections[section].offset;
    uint32_t low = 0;
    uint32_t high = api_count(api, section);
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (strcmp(api_string(api, *(const uint32_t *)(entries + middle * entry_size)), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int api_find_function(const struct api *api, const char *symbol, enum api_library library,
                      unsigned major) {
    uint32_t at = lower_bound(api, SECTION_FUNCTIONS, sizeof(struct api_function), symbol);
    for (; at < api_count(api, SECTION_FUNCTIONS); at++) {
        const struct api_function *function = api_function(api, at);
        if (strcmp(api_string(api, function->symbol), symbol) != 0)
            break;
        if (function->library == library && function->majors >> major & 1)
            return (int)at;
    }
    return -1;
}

int api_find_lookup(const struct api *api, const char *name, unsigned version, bool per_thread) {
    int found[2] = {-1, -1};
    uint32_t at = lower_bound(api, SECTION_LOOKUPS, sizeof(struct api_lookup), name);
    for (; at < api_count(api, SECTION_LOOKUPS); at++) {
        const struct api_lookup *lookup = api_lookup(api, at);
        if (strcmp(api_string(api, lookup->name), name) != 0 || lookup->version > version)
            break;
        found[lookup->per_thread] = (int)lookup->function;
    }
    return per_thread && found[1] >= 0 ? found[1] : found[0];
}

unsigned api_newest_lookup(const struct api *api) {
    unsigned newest = 0;
    for (uint32_t i = 0; i < api_count(api, SECTION_LOOKUPS); i++)
        if (api_lookup(api, i)->version > newest)
            newest = api_lookup(api, i)->version;
    return newest;
}

const struct api_member *api_find_member(const struct api *api, const struct api_type *type,
                                         int64_t value) {
    // Most enums are in order.
    uint32_t low = 0;
    for (uint32_t high = type->count; low < high;) {
        uint32_t middle = (low + high) / 2;
        if (api_member(api, type->first + middle)->value < value)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < type->count && api_member(api, type->first + low)->value == value)
        return api_member(api, type->first + low);
    for (uint32_t i = 0; i < type->count; i++)
        if (api_member(api, type->first + i)->value == value)
            return api_member(api, type->first + i);
    return NULL;
}
