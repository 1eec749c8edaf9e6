// The process that packs a launched program's records, and prints the diagnosis at the end. If it
// dies the program records by itself, and another one takes its place at the end.
#pragma once

#include "cli/launcher/helper.h"
#include "cli/launcher/launcher.h"

struct helper packer_start(const struct program *program);
void packer_tell(const struct helper *packer, const struct outcome *outcome);
// After it has been told of the end: waits until the trace is finished and the diagnosis printed.
void packer_await(const struct program *program, struct helper packer,
                  const struct outcome *outcome);
