#include "shim/evidence/version.h"

#include "shim/base/catalog.h"
#include "shim/evidence/overheard.h"
#include "shim/intercept/binding.h"

void version_record(struct object *object) {
    const struct api_library *library = api_library(object->library);
    object->version_was_asked = true;
    overhear_library(object);
    // A library calls its parts through private functions, and they must match.
    for (struct object *part = objects; part < objects + object_count; part++)
        if (part->is_gpu_library && part->library != object->library &&
            api_library(part->library)->whole == library && !part->version_was_asked)
            version_record(part);
    void *ask = real_function(object, library->version.function);
    if (!ask)
        return;
    int parts[3] = {0, 0, -1};
    int number = 0;
    int status = 0;
    switch (library->version.style) {
    case VERSION_PROPERTY:
        for (int i = 0; i < 3 && !status; i++)
            status = ((int (*)(int, int *))ask)(i, &parts[i]);
        break;
    case VERSION_PARTS:
        status = ((int (*)(int *, int *))ask)(&parts[0], &parts[1]);
        break;
    case VERSION_NUMBER:
        status = ((int (*)(int *))ask)(&number);
        break;
    case VERSION_RESULT:
        number = (int)((size_t(*)(void))ask)();
        break;
    case VERSION_NONE:
        return;
    }
    if (number) {
        // NCCL's numbers had a digit less until 2.9.
        int major_unit = number < library->version.major_unit ? 1000 : library->version.major_unit;
        int minor_unit = library->version.minor_unit;
        parts[0] = number / major_unit;
        parts[1] = number % major_unit / minor_unit;
        parts[2] = minor_unit > 10 ? number % minor_unit : -1;
    }
    if (status == 0)
        CATALOG(event_version, .id = object->id, .major = parts[0], .minor = parts[1],
                .patch = &(uint64_t){parts[2]}, .patch_count = parts[2] >= 0);
}
