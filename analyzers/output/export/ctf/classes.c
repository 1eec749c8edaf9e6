#include "analyzers/output/export/ctf/classes.h"

#include <glib.h>

static bt_field_class *integer_class(bt_trace_class *trace, size_t size, bool is_signed) {
    bt_field_class *class = is_signed ? bt_field_class_integer_signed_create(trace)
                                      : bt_field_class_integer_unsigned_create(trace);
    bt_field_class_integer_set_field_value_range(class, 8 * CLAMP(size, 1, 8));
    return class;
}

static bt_field_class *enum_class(bt_trace_class *trace, const struct api *api,
                                  const struct api_type *type) {
    if (!type->count)
        return integer_class(trace, sizeof(int64_t), true);
    bt_field_class *class = bt_field_class_enumeration_signed_create(trace);
    for (uint32_t i = 0; i < type->count; i++) {
        const struct api_member *member = api_member(api, type->first + i);
        const char *name = api_string(api, member->name);
        if (api_find_member(api, type, member->value) != member ||
            bt_field_class_enumeration_signed_borrow_mapping_by_label_const(class, name))
            continue;
        bt_integer_range_set_signed *values = bt_integer_range_set_signed_create();
        bt_integer_range_set_signed_add_range(values, member->value, member->value);
        bt_field_class_enumeration_signed_add_mapping(class, name, values);
        bt_integer_range_set_signed_put_ref(values);
    }
    return class;
}

static bt_field_class *class_of(bt_trace_class *trace, const struct api *api,
                                const struct field *field) {
    if (field->kind == FIELD_ENUM)
        return enum_class(trace, api, field->type);
    if (field->kind == FIELD_REAL)
        return bt_field_class_real_double_precision_create(trace);
    if (field->kind == FIELD_TEXT)
        return bt_field_class_string_create(trace);
    bt_field_class *integer =
        integer_class(trace, field->type->size, field->type->kind == TYPE_SIGNED);
    if (field->kind == FIELD_ADDRESS)
        bt_field_class_integer_set_preferred_display_base(
            integer, BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL);
    if (field->kind != FIELD_INTEGERS)
        return integer;
    bt_field_class *array = bt_field_class_array_dynamic_create(trace, integer, NULL);
    bt_field_class_put_ref(integer);
    return array;
}

bt_field_class *class_of_fields(bt_trace_class *trace, const struct api *api,
                                const struct fields *fields) {
    bt_field_class *structure = bt_field_class_structure_create(trace);
    for (const struct field *field = fields->all; field < fields->all + fields->count; field++) {
        bt_field_class *member = class_of(trace, api, field);
        bool is_taken = bt_field_class_structure_borrow_member_by_name(structure, field->name);
        g_autofree char *name = is_taken
                                    ? g_strdup_printf("%s_%td", field->name, field - fields->all)
                                    : g_strdup(field->name);
        bt_field_class_structure_append_member(structure, name, member);
        bt_field_class_put_ref(member);
    }
    return structure;
}

static void set_integer(bt_field *field, int64_t value, bool is_signed) {
    if (is_signed)
        bt_field_integer_signed_set_value(field, value);
    else
        bt_field_integer_unsigned_set_value(field, (uint64_t)value);
}

void set_fields(bt_field *structure, const struct fields *fields,
                const struct field_value *values) {
    for (unsigned i = 0; i < fields->count; i++) {
        bt_field *member = bt_field_structure_borrow_member_field_by_index(structure, i);
        const struct field *field = &fields->all[i];
        bool is_signed = field->kind == FIELD_ENUM || field->type->kind == TYPE_SIGNED;
        if (field->kind == FIELD_REAL) {
            bt_field_real_double_precision_set_value(member, values[i].real);
        } else if (field->kind == FIELD_TEXT) {
            bt_field_string_set_value(member, "");
            bt_field_string_append_with_length(member, (const char *)values[i].bytes,
                                               values[i].count);
        } else if (field->kind == FIELD_INTEGERS) {
            bt_field_array_dynamic_set_length(member, values[i].count);
            for (size_t at = 0, size = field->type->size; at < values[i].count; at++)
                set_integer(bt_field_array_borrow_element_field_by_index(member, at),
                            api_read_integer(values[i].bytes + at * size, size, is_signed),
                            is_signed);
        } else {
            set_integer(member, values[i].integer, is_signed);
        }
    }
}
