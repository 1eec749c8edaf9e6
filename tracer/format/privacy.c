#include "tracer/format/privacy.h"

#include "tracer/format/format.h"
#include "tracer/format/secrets.h"

#include <string.h>
#include <sys/param.h>

static const char *const recorded_prefixes[] = {
    "LD_",           "PYTORCH_",
    "TORCH_",        "XLA_",
    "JAX_",          "TF_",
    "CUPY_",         "TRITON_",
    "JULIA_CUDA",    "CONDA_PREFIX=",
    "VIRTUAL_ENV=",  "RANK=",
    "LOCAL_RANK=",   "WORLD_SIZE=",
    "SLURM_PROCID=", "SLURM_JOB_GPUS=",
    "SLURM_JOB_ID=", "OMPI_COMM_WORLD_RANK=",
    "PMI_RANK=",     NULL,
};

static bool begins_with_any(const char *text, const char *const *prefixes) {
    while (*prefixes && strncmp(text, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

bool variable_is_recorded(const char *variable) {
    // Terraform's variables begin as TensorFlow's do.
    static const char *const left_out[] = {"LD_AUDIT=", "TF_VAR_", "TF_TOKEN_", NULL};
    FOR_EACH_LIBRARY (library)
        if (begins_with_any(variable, library->variables))
            return true;
    return begins_with_any(variable, recorded_prefixes) && !begins_with_any(variable, left_out);
}

size_t copy_masked(char *to, size_t size, const char *text, const char *previous, bool *is_cut) {
    struct secret_search search = secret_search_begin(text, previous);
    char *at = to;
    const char *limit = to + size - sizeof CUT_MARK;
    // What follows the part that would have fitted is there only to tell where secrets are.
    const char *text_limit = text + (limit - to);
    for (const char *from = text;; from = search.end) {
        bool is_found = secret_find_next(&search);
        const char *end = is_found ? search.start : from + strlen(from);
        ptrdiff_t room = MAX(MIN(limit - at, text_limit - from), 0);
        at = mempcpy(at, from, (size_t)MIN(end - from, room));
        *is_cut = end - from > room || (is_found && limit - at < (ptrdiff_t)strlen(MASK));
        at = stpcpy(at, *is_cut ? CUT_MARK : is_found ? MASK : "");
        if (*is_cut || !is_found)
            return (size_t)(at - to);
    }
}
