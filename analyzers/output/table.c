#include "analyzers/output/table.h"

#include "analyzers/machine/facts.h"
#include "analyzers/text/text.h"
#include "tracer/read/each.h"

enum { MOST_LETTERS = 120 };

const char *member_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text_safe(text) : "";
}

json_int_t member_number(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

void table_add(json_t *object, const char *key, uint64_t amount) {
    uint64_t sum = (uint64_t)member_number(object, key) + amount;
    json_object_set_new(object, key, json_integer((json_int_t)sum));
}

json_t *table_row(json_t *rows, json_t *index, const char *name) {
    json_t *text = json_text(name);
    json_t *row = json_object_get(index, json_string_value(text));
    if (!row) {
        row = json_pack("{sO}", "name", text);
        json_object_set(index, json_string_value(text), row);
        json_array_append_new(rows, row);
    }
    json_decref(text);
    return row;
}

static const char *cell_text(const json_t *row, const struct column *column) {
    json_int_t number = member_number(row, column->key);
    switch (column->format) {
    case CELL_ID:
        return text_format("%" JSON_INTEGER_FORMAT, number);
    case CELL_COUNT:
        return text_count(number);
    case CELL_BYTES:
        return text_bytes((uint64_t)number);
    case CELL_TIME:
        return text_duration(number);
    default:
        return text_shortened(member_text(row, column->key), MOST_LETTERS);
    }
}

void table_print(const json_t *rows, const struct column *columns, size_t most) {
    size_t count = MIN(json_array_size(rows), most);
    g_autoptr(GArray) widths = g_array_new(FALSE, FALSE, sizeof(int));
    for (const struct column *column = columns; column->key; column++) {
        int width = (int)strlen(column->title);
        for (size_t i = 0; i < count; i++)
            width = MAX(width, (int)strlen(cell_text(json_array_get(rows, i), column)));
        g_array_append_val(widths, width);
    }
    for (size_t line = 0; count && line <= count; line++) {
        for (const struct column *column = columns; column->key; column++) {
            int width = column[1].key ? g_array_index(widths, int, column - columns) : 0;
            printf("  %*s", column->format == CELL_TEXT ? -width : width,
                   line ? cell_text(json_array_get(rows, line - 1), column) : column->title);
        }
        putchar('\n');
    }
    if (count < json_array_size(rows))
        printf("  and %s more; --json has all\n", text_count(json_array_size(rows) - count));
}

static int compare_rows(const void *a, const void *b, void *key) {
    const json_t *first = *(json_t *const *)a;
    const json_t *second = *(json_t *const *)b;
    int order = COMPARE(member_number(second, key), member_number(first, key));
    return order ? order
                 : g_strcmp0(json_string_value(json_object_get(first, "name")),
                             json_string_value(json_object_get(second, "name")));
}

void table_sort(json_t *rows, const char *key) {
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    for (size_t i = 0; i < json_array_size(rows); i++)
        g_ptr_array_add(sorted, json_incref(json_array_get(rows, i)));
    g_ptr_array_sort_with_data(sorted, compare_rows, (void *)key);
    json_array_clear(rows);
    FOR_EACH (json_t, row, sorted)
        json_array_append_new(rows, row);
}

void json_print(const json_t *value) {
    json_dumpf(value, stdout, JSON_INDENT(1) | JSON_ENSURE_ASCII);
    putchar('\n');
}
