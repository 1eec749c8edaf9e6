// A trace in Perfetto's own format: track events.
#pragma once

#include "analyzers/rules/finding.h"

#include <stdio.h>

void perfetto_write(FILE *file, const struct model *model, const GPtrArray *findings);
