// The text of a kernel's failed assertion, which the driver gives to nobody and only prints.
#pragma once

#include "shim/base/object.h"

void assertions_watch(const struct object *driver);
