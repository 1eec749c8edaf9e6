// The calls' fields as libbabeltrace2's classes and values.
#pragma once

#include "tracer/api/fields.h"

#include <babeltrace2/babeltrace.h>

// A structure of these fields; the caller owns it.
bt_field_class *class_of_fields(bt_trace_class *trace, const struct api *api,
                                const struct fields *fields);
void set_fields(bt_field *structure, const struct fields *fields, const struct field_value *values);
