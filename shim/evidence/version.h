// Asks a library for its exact version, which the name of its file often does not show.
#pragma once

#include "shim/base/object.h"

void version_record(struct object *object);
