// What kind of outcome a status is.
#pragma once

#include "tracer/api/api.h"
#include "tracer/format/format.h"

static inline bool uses_driver_statuses(enum api_library library) {
    return library == API_DRIVER || library == API_RUNTIME;
}

// "Not yet", or "the process is exiting": answers that healthy programs get all the time.
static inline bool status_is_routine(enum api_library library, int status) {
    enum { NCCL_IN_PROGRESS = 7 };
    if (library == API_NCCL)
        return status == NCCL_IN_PROGRESS;
    return uses_driver_statuses(library) &&
           (status == STATUS_NOT_READY || status == STATUS_DEINITIALIZED);
}

// A kernel faulted. Every later call in the context returns the same status.
static inline bool status_is_device_fault(enum api_library library, int status) {
    enum {
        ILLEGAL_ADDRESS = 700,
        TIMEOUT = 702,
        STACK_ERROR = 714,
        LAUNCH_FAILED = 719,
        TENSOR_MEMORY_LEAK = 721
    };
    return uses_driver_statuses(library) &&
           (status == ILLEGAL_ADDRESS || status == TIMEOUT || status == STATUS_ASSERT ||
            status == TENSOR_MEMORY_LEAK || (status >= STACK_ERROR && status <= LAUNCH_FAILED));
}
