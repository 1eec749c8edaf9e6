// The attributes of a launch by cuLaunchKernelEx or cudaLaunchKernelExC.
#pragma once

#include "tracer/read/call.h"

// CUlaunchAttributeID
enum launch_attribute {
    ATTRIBUTE_COOPERATIVE = 2,
    ATTRIBUTE_CLUSTER = 4,
    ATTRIBUTE_MAY_OVERLAP = 6,
};

// Whether the launch may have it, with another value than the default.
bool launch_may_have(const struct call *call, enum launch_attribute wanted);
