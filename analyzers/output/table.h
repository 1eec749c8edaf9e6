// Views build JSON. Without --json it is printed as tables, so both forms always agree.
#pragma once

#include <jansson.h>
#include <stdint.h>

enum cell_format { CELL_TEXT, CELL_ID, CELL_COUNT, CELL_BYTES, CELL_TIME };

struct column {
    const char *key, *title;
    enum cell_format format;
};

// Prints the first `most` of an array of objects to stdout. A column with no key ends the list.
void table_print(const json_t *rows, const struct column *columns, size_t most);

// The row with this "name", which is made if it is new. `index` is an object that remembers them.
json_t *table_row(json_t *rows, json_t *index, const char *name);
void table_add(json_t *object, const char *key, uint64_t amount);

// Sorts an array of objects by an integer member, largest first.
void table_sort(json_t *rows, const char *key);

void json_print(const json_t *value);

// A member as text that is safe to print, or ""; and as a number.
const char *member_text(const json_t *object, const char *key);
json_int_t member_number(const json_t *object, const char *key);
