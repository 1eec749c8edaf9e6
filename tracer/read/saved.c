#include "tracer/read/saved.h"

#include "tracer/api/api.h"

json_t *row_save(uint64_t key, const void *object, const struct saved_field *fields) {
    json_t *row = json_pack("[I]", (json_int_t)key);
    for (; fields->size; fields++) {
        int64_t value =
            api_read_integer((const char *)object + fields->offset, fields->size, false);
        json_array_append_new(row, json_integer(value));
    }
    return row;
}

void row_load(const json_t *row, void *object, const struct saved_field *fields) {
    for (size_t i = 1; fields->size && i < json_array_size(row); i++, fields++) {
        json_int_t value = json_integer_value(json_array_get(row, i));
        value = fields->size == sizeof(bool) ? value != 0 : value;
        memcpy((char *)object + fields->offset, &value, fields->size);
    }
}
