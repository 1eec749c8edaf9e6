#include "shim/version.h"

#include "shim/binding.h"
#include "shim/catalog.h"

enum style {
    BY_PROPERTY, // status f(0, 1 or 2, int *part)
    BY_PARTS,    // status f(int *major, int *minor)
    BY_NUMBER,   // status f(int *number)
};

static const struct {
    const char *function;
    enum style style;
    int major_unit, minor_unit;
} questions[API_LIBRARY_COUNT] = {
    [API_DRIVER] = {"cuDriverGetVersion", BY_NUMBER, 1000, 10},
    [API_RUNTIME] = {"cudaRuntimeGetVersion", BY_NUMBER, 1000, 10},
    [API_NCCL] = {"ncclGetVersion", BY_NUMBER, 10000, 100},
    [API_CUBLAS] = {.function = "cublasGetProperty"},
    [API_CUBLASLT] = {.function = "cublasLtGetProperty"},
    [API_CUDNN] = {.function = "cudnnGetProperty"},
    [API_CUFFT] = {.function = "cufftGetProperty"},
    [API_CURAND] = {.function = "curandGetProperty"},
    [API_CUSOLVER] = {.function = "cusolverGetProperty"},
    [API_CUSPARSE] = {.function = "cusparseGetProperty"},
    [API_NVRTC] = {.function = "nvrtcVersion", .style = BY_PARTS},
    [API_NVJITLINK] = {.function = "nvJitLinkVersion", .style = BY_PARTS},
};

void version_record(struct object *object) {
    object->version_was_asked = true;
    // cuBLAS calls cuBLASLt through private functions, and the two must match.
    for (size_t i = 0; object->library == API_CUBLAS && i < object_count; i++)
        if (objects[i].is_gpu_library && objects[i].library == API_CUBLASLT &&
            !objects[i].version_was_asked)
            version_record(&objects[i]);
    const __typeof__(*questions) *question = &questions[object->library];
    void *ask = real_function(object, question->function);
    int parts[3] = {0, 0, -1};
    int status = ask == NULL;
    if (ask && question->style == BY_PARTS) {
        status = ((int (*)(int *, int *))ask)(&parts[0], &parts[1]);
    } else if (ask && question->style == BY_NUMBER) {
        int number = 0;
        status = ((int (*)(int *))ask)(&number);
        // NCCL's numbers had a digit less until 2.9.
        int major_unit = number < question->major_unit ? 1000 : question->major_unit;
        parts[0] = number / major_unit;
        parts[1] = number % major_unit / question->minor_unit;
        parts[2] = object->library == API_NCCL ? number % question->minor_unit : -1;
    } else {
        for (int i = 0; i < 3 && !status; i++)
            status = ((int (*)(int, int *))ask)(i, &parts[i]);
    }
    uint64_t numbers[] = {object->id, (uint64_t)parts[0], (uint64_t)parts[1], (uint64_t)parts[2]};
    if (status == 0)
        CATALOG(EVENT_VERSION, .numbers = numbers, .number_count = parts[2] < 0 ? 3 : 4);
}
