// Which files define a symbol, and which symbols the loaded files leave undefined.
#pragma once

#include "tracer/read/trace.h"

// Whether the file is known to define the symbol in that version. Either may be NULL.
bool file_defines(const struct process *process, const char *path, const char *symbol,
                  const char *version);

// The names of the libraries that a loaded file needs, or NULL.
json_t *needs_of(const struct process *process, const struct library *library);

// [{"needer", "symbol", "version"?, "provider"?}, ...] for what no loaded file defines, or NULL.
json_t *unresolved_symbols(const struct process *process);

// For each distinct fat binary in a file: {"count", "targets": [[kind, architecture, PTX], ...]}.
json_t *device_code_of(const struct process *process, const struct library *library);
