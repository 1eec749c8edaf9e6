#include "shim/progress/profiler.h"

#include "kernels/kernels.h"
#include "shim/base/cupti_layout.h"

#include <string.h>

typedef int record_reader(char *buffer, size_t size, char **record);

// PyTorch and JAX may each bring their own.
static record_reader *readers[2];

static bool is_mark(const char *record) {
    int kind = *(const int *)record;
    const char *name = kind == KIND_KERNEL || kind == KIND_CONCURRENT_KERNEL
                           ? *(char *const *)(record + KERNEL_name)
                           : NULL;
    return name && strcmp(name, MARK_KERNEL) == 0;
}

static int read_past_marks(record_reader *reader, char *buffer, size_t size, char **record) {
    int status = reader(buffer, size, record);
    while (status == 0 && *record && is_mark(*record))
        status = reader(buffer, size, record);
    return status;
}

static int read_by_first(char *buffer, size_t size, char **record) {
    return read_past_marks(readers[0], buffer, size, record);
}

static int read_by_second(char *buffer, size_t size, char **record) {
    return read_past_marks(readers[1], buffer, size, record);
}

void profiler_loaded(const struct object *object) {
    if (strncmp(object->soname, "libcupti.so", strlen("libcupti.so")) != 0 ||
        !object_unlock_symbols(object, true))
        return;
    object_hook(object, "cuptiActivityGetNextRecord", *readers ? read_by_second : read_by_first,
                &readers[*readers != NULL]);
    object_unlock_symbols(object, false);
}
