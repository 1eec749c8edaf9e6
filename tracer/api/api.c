#include "tracer/api/api.h"

#include <string.h>

unsigned api_nearest_major(const struct api *api, enum library_id library, unsigned major) {
    uint32_t described = 0;
    for (uint32_t i = 0; i < api_count(api, SECTION_FUNCTIONS); i++)
        if (api_function(api, i)->library == library)
            described |= api_function(api, i)->majors;
    unsigned nearest = NO_MAJOR;
    for (unsigned each = 0; each <= MAX_MAJOR; each++)
        if (described >> each & 1 && (nearest == NO_MAJOR || each <= major))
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

int api_find_function(const struct api *api, const char *symbol, enum library_id library,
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
