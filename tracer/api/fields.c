#include "tracer/api/fields.h"

#include <stdio.h>

static void add(struct fields *fields, struct field field) {
    if (fields->count < MAX_FIELDS)
        fields->all[fields->count++] = field;
}

static bool is_integer(const struct api_type *type) {
    return type->kind == TYPE_SIGNED || type->kind == TYPE_UNSIGNED;
}

// What only its library understands is left out.
static void add_value(const struct api *api, struct fields *fields, struct field field) {
    static const int kinds[TYPE_KIND_COUNT] = {
        [TYPE_SIGNED] = 1 + FIELD_SIGNED,   [TYPE_UNSIGNED] = 1 + FIELD_UNSIGNED,
        [TYPE_POINTER] = 1 + FIELD_ADDRESS, [TYPE_HANDLE] = 1 + FIELD_ADDRESS,
        [TYPE_FLAGS] = 1 + FIELD_ADDRESS,   [TYPE_ENUM] = 1 + FIELD_ENUM,
        [TYPE_STATUS] = 1 + FIELD_ENUM,     [TYPE_COUNT] = 1 + FIELD_SIGNED,
        [TYPE_FLOAT] = 1 + FIELD_REAL,
    };
    const struct api_type *type = field.type;
    for (uint32_t i = 0; type->kind == TYPE_STRUCT && i < type->count && fields->count < MAX_FIELDS;
         i++) {
        const struct api_member *member = api_member(api, type->first + i);
        struct field part = {.type = api_type(api, member->type),
                             .pointee = field.pointee,
                             .offset = field.offset + (uint32_t)member->value};
        snprintf(part.name, sizeof part.name, "%.39s_%.39s", field.name,
                 api_string(api, member->name));
        add_value(api, fields, part);
    }
    field.kind = (enum field_kind)(kinds[type->kind] - 1);
    if (kinds[type->kind] && type->size <= 8 && (type->kind != TYPE_FLOAT || type->size >= 4))
        add(fields, field);
}

static struct field named(const char *name, const struct api_type *type, int pointee,
                          uint32_t offset) {
    struct field field = {.type = type, .pointee = pointee, .offset = offset};
    snprintf(field.name, sizeof field.name, "%s", name);
    return field;
}

void fields_of(const struct api *api, const struct api_function *function, bool is_exit,
               struct fields *fields) {
    const struct api_param *params = api_param(api, function->first_param);
    const struct api_type *result = api_type(api, function->result);
    fields->count = 0;
    for (unsigned i = 0; !is_exit && i < function->param_count; i++)
        add_value(api, fields,
                  named(api_string(api, params[i].name), api_type(api, params[i].type), -1,
                        params[i].offset));
    if (is_exit)
        add_value(
            api, fields,
            named(result->kind == TYPE_STATUS ? "return_status" : "return_value", result, -1, 0));
    for (unsigned i = 0; is_exit && i < function->pointee_count; i++) {
        const struct api_pointee *pointee = api_pointee(api, function->first_pointee + i);
        struct field field = named(api_string(api, params[pointee->param].name),
                                   api_type(api, pointee->type), (int)i, 0);
        field.kind = pointee->length_kind >= LENGTH_TEXT ? FIELD_TEXT : FIELD_INTEGERS;
        if (pointee->field || pointee->length_kind == LENGTH_TEXTS)
            continue;
        if (pointee->length_kind == LENGTH_FIXED)
            add_value(api, fields, field);
        else if (field.kind == FIELD_TEXT || (is_integer(field.type) && field.type->size))
            add(fields, field);
    }
}

// The bytes of a pointee, from those that follow the result.
static size_t find_capture(const uint8_t **at, const uint8_t *end, int index) {
    for (int i = 0; end - *at >= (ptrdiff_t)sizeof(uint16_t); i++) {
        uint16_t stored = (uint16_t)api_read_integer(*at, sizeof stored, false);
        size_t size = stored == POINTEE_ABSENT ? 0 : stored & ~POINTEE_TRUNCATED;
        *at += sizeof stored;
        if (size > (size_t)(end - *at))
            break;
        if (i == index)
            return size;
        *at += size;
    }
    return 0;
}

void fields_read(const struct api *api, const struct api_function *function,
                 const struct fields *fields, const uint8_t *bytes, size_t size,
                 struct field_value *values) {
    size_t result_size = api_type(api, function->result)->size;
    for (const struct field *field = fields->all; field < fields->all + fields->count; field++) {
        const uint8_t *at = bytes + (field->pointee < 0 || result_size > size ? 0 : result_size);
        size_t room = field->pointee < 0 ? size : find_capture(&at, bytes + size, field->pointee);
        size_t width = field->type->size;
        struct field_value *value = values++;
        *value = (struct field_value){.bytes = at};
        if (field->kind == FIELD_TEXT)
            value->count = strnlen((const char *)at, room);
        else if (field->kind == FIELD_INTEGERS)
            value->count = room / width;
        else if (field->offset + width <= room)
            value->integer =
                api_read_integer(at + field->offset, width,
                                 field->kind == FIELD_SIGNED || field->kind == FIELD_ENUM);
        float single;
        memcpy(&single, &value->integer, sizeof single);
        memcpy(&value->real, &value->integer, sizeof value->real);
        value->real = width == sizeof single ? single : value->real;
    }
}
