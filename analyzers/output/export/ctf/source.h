// A libbabeltrace2 source of a trace's events. Each of cutrace's tracks becomes a CTF stream, and
// so does each process's work on the GPU.
#pragma once

#include <babeltrace2/babeltrace.h>

// A component of this class takes a struct trace when it is made, and has one port.
bt_component_class_source *source_class(void);
