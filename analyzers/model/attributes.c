#include "analyzers/model/attributes.h"

bool launch_may_have(const struct call *call, enum launch_attribute wanted) {
    // CUlaunchConfig and CUlaunchAttribute
    enum { ATTRIBUTES_AT = 40, ATTRIBUTE_BYTES = 72, VALUE_AT = 8 };
    struct pointee all = {0};
    call_pointee(call, 0, ATTRIBUTES_AT + 1, &all);
    for (size_t at = 0; all.bytes && at + ATTRIBUTE_BYTES <= all.size; at += ATTRIBUTE_BYTES) {
        uint32_t value[3];
        memcpy(value, all.bytes + at + VALUE_AT, sizeof value);
        bool is_set =
            wanted == ATTRIBUTE_CLUSTER ? value[0] > 1 || value[1] > 1 || value[2] > 1 : *value;
        if (all.bytes[at] == wanted && is_set)
            return true;
    }
    return all.is_truncated;
}
