#include "tracer/read/description.h"

#include "tracer/format/format.h"
#include "tracer/read/resources.h"

#include <errno.h>
#include <glib.h>
#include <zstd.h>

enum { MAX_DESCRIPTION_BYTES = 16 << 20, MAX_TYPE_BYTES = 1 << 16, MAX_TYPE_DEPTH = 16 };

static bool sections_fit(const struct api *api, size_t size) {
    static const size_t entry_sizes[SECTION_COUNT] = {sizeof(struct api_function),
                                                      sizeof(struct api_param),
                                                      sizeof(struct api_pointee),
                                                      sizeof(struct api_type),
                                                      sizeof(struct api_member),
                                                      sizeof(struct api_lookup),
                                                      1};
    static const size_t alignments[SECTION_COUNT] = {4, 4, 2, 4, 8, 4, 1};
    if (size < sizeof *api || api->size != size)
        return false;
    for (int i = 0; i < SECTION_COUNT; i++)
        if (api->sections[i].offset % alignments[i] ||
            api->sections[i].offset + api->sections[i].count * entry_sizes[i] > size)
            return false;
    uint32_t letters = api_count(api, SECTION_STRINGS);
    if (!letters || *api_string(api, letters - 1))
        return false;
    // Names go into terminals and JSON as they are.
    for (const char *at = api_string(api, 0); at < api_string(api, letters); at++)
        if (*at && !g_ascii_isalnum(*at) && !strchr("_. ", *at))
            return false;
    return api_count(api, SECTION_FUNCTIONS) <= MAX_FUNCTIONS &&
           api_count(api, SECTION_TYPES) <= UINT16_MAX;
}

static bool run_fits(const struct api *api, enum api_section section, uint32_t first,
                     uint32_t count) {
    return (uint64_t)first + count <= api_count(api, section);
}

static bool is_name(const struct api *api, uint32_t name) {
    return name < api_count(api, SECTION_STRINGS);
}

// A type's parts come before it, which rules out cycles.
static bool type_is_sound(const struct api *api, uint32_t index, uint8_t *depths) {
    const struct api_type *type = api_type(api, index);
    if (!is_name(api, type->name) || type->kind >= TYPE_KIND_COUNT || type->size > MAX_TYPE_BYTES)
        return false;
    if (type->kind == TYPE_ARRAY)
        return type->first < index && (depths[index] = depths[type->first] + 1) < MAX_TYPE_DEPTH &&
               (uint64_t)type->count * MAX(api_type(api, type->first)->size, 1) <= type->size;
    if (!run_fits(api, SECTION_MEMBERS, type->first, type->count))
        return false;
    for (uint32_t i = 0; i < type->count; i++) {
        const struct api_member *member = api_member(api, type->first + i);
        if (!is_name(api, member->name) || member->type >= index)
            return false;
        depths[index] = MAX(depths[index], depths[member->type] + 1);
        if (type->kind == TYPE_STRUCT &&
            (member->value < 0 ||
             member->value > (int64_t)type->size - api_type(api, member->type)->size))
            return false;
    }
    return depths[index] < MAX_TYPE_DEPTH;
}

static bool function_is_sound(const struct api *api, const struct api_function *function) {
    uint32_t types = api_count(api, SECTION_TYPES);
    if (!is_name(api, function->symbol) || !is_name(api, function->name) ||
        function->result >= types ||
        !run_fits(api, SECTION_PARAMS, function->first_param, function->param_count) ||
        !run_fits(api, SECTION_POINTEES, function->first_pointee, function->pointee_count))
        return false;
    for (unsigned i = 0; i < function->param_count; i++) {
        const struct api_param *param = api_param(api, function->first_param + i);
        if (!is_name(api, param->name) || param->type >= types ||
            param->size != api_type(api, param->type)->size ||
            param->offset + param->size > function->args_size)
            return false;
    }
    for (unsigned i = 0; i < function->pointee_count; i++) {
        const struct api_pointee *pointee = api_pointee(api, function->first_pointee + i);
        if (pointee->type >= types || pointee->param >= function->param_count ||
            pointee->selector >= function->param_count)
            return false;
    }
    return true;
}

static bool is_sound(const struct api *api, size_t size) {
    if (!sections_fit(api, size))
        return false;
    uint8_t depths[UINT16_MAX] = {0};
    for (uint32_t i = 0; i < api_count(api, SECTION_TYPES); i++)
        if (!type_is_sound(api, i, depths))
            return false;
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++)
        if (!function_is_sound(api, api_function(api, i)))
            return false;
    return true;
}

static int find_built_in(const struct api *api, const struct api_function *function) {
    int major = g_bit_nth_msf(function->majors, -1);
    int index = major < 0 ? -1
                          : api_find_function(api_built_in, api_string(api, function->symbol),
                                              function->library, (unsigned)major);
    if (index < 0)
        return -1;
    const struct api_function *ours = api_function(api_built_in, (size_t)index);
    bool is_alike =
        ours->args_size == function->args_size && ours->param_count == function->param_count;
    return is_alike ? index : -1;
}

static struct function_layout layout_of(const struct api *api, uint32_t index, int built_in) {
    static const struct contract none;
    const struct api_function *function = api_function(api, index);
    const struct api_type *result = api_type(api, function->result);
    return (struct function_layout){function,
                                    api_pointee(api, function->first_pointee),
                                    built_in < 0 ? &none : &contracts[built_in],
                                    result->size,
                                    function->args_size,
                                    result->kind == TYPE_STATUS && result->size == sizeof(int32_t),
                                    result->kind == TYPE_COUNT && result->size == sizeof(int64_t),
                                    api_has_own_null_stream(api, function)};
}

struct description *description_load(const char *path) {
    errno = 0;
    g_autoptr(GMappedFile) file =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, FALSE, NULL) : NULL;
    if (!file) {
        exit_if_exhausted("the API description");
        return NULL;
    }
    const char *stored = g_mapped_file_get_contents(file);
    size_t stored_size = g_mapped_file_get_length(file);
    unsigned long long unpacked_size = ZSTD_getFrameContentSize(stored, stored_size);
    bool is_plain = unpacked_size == ZSTD_CONTENTSIZE_ERROR;
    size_t size = is_plain ? stored_size : unpacked_size;
    if (size > MAX_DESCRIPTION_BYTES || size == 0)
        return NULL;
    g_autofree struct api *api = is_plain ? g_memdup2(stored, size) : g_malloc(size);
    if ((!is_plain && ZSTD_decompress(api, size, stored, stored_size) != size) ||
        !is_sound(api, size))
        return NULL;
    struct description *description = g_new(struct description, 1);
    description->built_in = g_new(int, api_count(api, SECTION_FUNCTIONS));
    description->layouts = g_new(struct function_layout, api_count(api, SECTION_FUNCTIONS));
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++) {
        description->built_in[i] = find_built_in(api, api_function(api, i));
        description->layouts[i] = layout_of(api, i, description->built_in[i]);
    }
    description->api = g_steal_pointer(&api);
    return description;
}

void description_free(struct description *description) {
    if (!description)
        return;
    g_free((void *)description->api);
    g_free(description->built_in);
    g_free(description->layouts);
    g_free(description);
}
