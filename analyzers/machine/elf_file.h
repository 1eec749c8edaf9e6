// Reads libraries and programs on this machine with libelf.
#pragma once

#include "tracer/api/device_code.h"

#include <gelf.h>
#include <glib.h>

struct elf_file {
    int descriptor;
    Elf *elf; // NULL if it is not an ELF file
};

// Returns false if the path is not a regular file that can be read.
bool elf_file_open(struct elf_file *file, const char *path);
void elf_file_close(struct elf_file *file);

// Why the loader cannot use what is at this path ("is truncated: ..."), or NULL if it can.
char *elf_file_problem(const char *path);

struct elf_symbol {
    const char *name;
    const char *version;  // or NULL
    const char *provider; // for an undefined one with a version: the library that should have it
    bool is_defined, is_weak;
};

// Of struct elf_symbol, valid while the file is open.
GArray *elf_file_symbols(const struct elf_file *file);

// The texts of the dynamic entries with this tag, valid while the file is open.
GPtrArray *elf_file_dynamic(const struct elf_file *file, int64_t tag);

bool elf_file_is_program(const struct elf_file *file);

// Whether its read-only data has this text, ended as in C.
bool elf_file_has_text(const struct elf_file *file, const char *text);

// Calls `found` for each fat binary in the file.
void elf_file_device_code(const struct elf_file *file,
                          void (*found)(const struct code_targets *targets, void *argument),
                          void *argument);
