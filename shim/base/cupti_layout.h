// From CUPTI's headers, which test_releases.py compares these with.
#pragma once

enum { KIND_MEMCPY = 1, KIND_MEMSET = 2, KIND_KERNEL = 3, KIND_CONCURRENT_KERNEL = 10 };
enum {
    DOMAIN_DRIVER_API = 1,
    DOMAIN_RUNTIME_API = 2,
    ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED = 39
};
enum { AT_bytes = 8, AT_start = 16, AT_end = 24 };
enum { COPY_copyKind = 4, COPY_deviceId = 32, COPY_streamId = 40, COPY_correlationId = 44 };
enum { KIND_MEMCPY2 = 22, PEER_correlationId = 60 }; // the rest is as in a copy
enum { KERNEL_deviceId = 40, KERNEL_streamId = 48, KERNEL_correlationId = 92, KERNEL_name = 104 };
enum { CALLBACK_callbackSite = 0, CALLBACK_correlationId = 64 };
