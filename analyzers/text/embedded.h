// Files of the source tree that are built into the command.
#pragma once

#include <stddef.h>
#include <string.h>

struct embedded {
    const char *name; // the file's, less its suffix; NULL ends a table
    const char *text;
};

extern const struct embedded embedded_helpers[]; // analyzers/replay/helpers

extern const struct embedded embedded_report[]; // analyzers/output/report/page

// NULL if there is none of that name.
static inline const char *embedded_text(const struct embedded *table, const char *name) {
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->text;
}
