#include "analyzers/text/call_text.h"

#include "analyzers/text/text.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_ELEMENTS_IN_TEXT = 16 };

struct writer {
    GString *out;
    const struct call *call;
    const struct api *api;
    struct call_style style;
    int param; // the parameter whose pointee is being written, or -1
};

static void write_value(struct writer *writer, const struct api_type *type, const uint8_t *bytes);

// JSON needs quotes around what text shows bare.
static void quote(const struct writer *writer) {
    if (writer->style.is_json)
        append_char(writer->out, '"');
}

static void write_word(const struct writer *writer, const char *word) {
    quote(writer);
    append_text(writer->out, word);
    quote(writer);
}

static void write_key(const struct writer *writer, uint32_t name, bool is_first) {
    if (!is_first)
        append_text(writer->out, ", ");
    write_word(writer, api_string(writer->api, name));
    if (writer->style.is_json)
        append_text(writer->out, ": ");
    else
        append_char(writer->out, '=');
}

static void write_pointer(const struct writer *writer, uint64_t pointer) {
    quote(writer);
    if (pointer && writer->style.is_comparable)
        append_text(writer->out, "non-null");
    else if (pointer || writer->style.is_json)
        append_hex(writer->out, pointer);
    else
        append_text(writer->out, "NULL");
    quote(writer);
}

static void write_text(const struct writer *writer, const uint8_t *bytes, size_t size) {
    g_autofree char *text = g_strndup((const char *)bytes, size);
    if (writer->style.is_json)
        append_json_text(writer->out, text);
    else
        g_string_append_printf(writer->out, "\"%s\"", text_safe(text));
}

static void write_float(const struct writer *writer, const uint8_t *bytes, size_t size) {
    double wide = 0;
    float single = 0;
    if (size == sizeof wide) {
        memcpy(&wide, bytes, sizeof wide);
    } else if (size == sizeof single) {
        memcpy(&single, bytes, sizeof single);
        wide = single;
    } else if (size == 2) {
        int half = (int)api_read_integer(bytes, size, false);
        int exponent = half >> 10 & 31;
        int fraction = half & 1023;
        wide = exponent == 31 ? (fraction ? NAN : INFINITY)
                              : ldexp(fraction + (exponent ? 1024 : 0), MAX(exponent, 1) - 25);
        wide = half >> 15 ? -wide : wide;
    }
    if (!isfinite(wide)) {
        write_word(writer, isnan(wide) ? "nan" : wide > 0 ? "inf" : "-inf");
    } else if (fabs(wide) < 1e9 && wide == (int)wide) {
        append_signed(writer->out, (int)wide);
    } else {
        // The shortest text that reads back as the same number.
        char text[32];
        for (int digits = 6; digits <= 17; digits++) {
            g_snprintf(text, sizeof text, "%.*g", digits, wide);
            if ((size == sizeof wide ? strtod(text, NULL) : strtof(text, NULL)) == wide)
                break;
        }
        append_text(writer->out, text);
    }
}

static void write_flags(const struct writer *writer, const struct api_type *type, uint64_t bits) {
    const struct api_member *exact = api_find_member(writer->api, type, (int64_t)bits);
    if (exact || !bits) {
        write_word(writer, exact ? api_string(writer->api, exact->name) : "0");
        return;
    }
    quote(writer);
    for (uint32_t i = 0; i < type->count; i++) {
        const struct api_member *member = api_member(writer->api, type->first + i);
        uint64_t flag = (uint64_t)member->value;
        if (!flag || (bits & flag) != flag)
            continue;
        bits &= ~flag;
        g_string_append_printf(writer->out, "%s%s", api_string(writer->api, member->name),
                               bits ? "|" : "");
    }
    if (bits)
        append_hex(writer->out, bits);
    quote(writer);
}

// In memory order, without the zeros at the end.
static void write_bytes(const struct writer *writer, const uint8_t *bytes, size_t size) {
    size = writer->style.is_comparable ? 0 : size;
    while (size > 1 && !bytes[size - 1])
        size--;
    size_t shown = writer->style.is_json ? size : MIN(size, MOST_ELEMENTS_IN_TEXT);
    append_text(writer->out, writer->style.is_json ? "\"bytes:" : "bytes:");
    for (size_t i = 0; i < shown; i++)
        append_char(append_char(writer->out, "0123456789abcdef"[bytes[i] >> 4]),
                    "0123456789abcdef"[bytes[i] & 15]);
    append_text(writer->out, writer->style.is_json ? "\"" : shown < size ? "..." : "");
}

static void write_array(struct writer *writer, const struct api_type *element, const uint8_t *bytes,
                        size_t count, bool is_truncated) {
    size_t shown = writer->style.is_json || writer->style.is_comparable
                       ? count
                       : MIN(count, MOST_ELEMENTS_IN_TEXT);
    append_char(writer->out, '[');
    for (size_t i = 0; i < shown; i++) {
        if (i)
            append_text(writer->out, ", ");
        write_value(writer, element, bytes + i * element->size);
    }
    if (is_truncated || shown < count) {
        append_text(writer->out, shown ? ", " : "");
        write_word(writer, "...");
    }
    append_char(writer->out, ']');
}

static void write_texts(const struct writer *writer, const struct pointee *texts) {
    append_char(writer->out, '[');
    for (size_t at = 0; at < texts->size;) {
        size_t length = strnlen((const char *)texts->bytes + at, texts->size - at);
        append_text(writer->out, at ? ", " : "");
        write_text(writer, texts->bytes + at, length);
        at += length + 1;
    }
    append_char(writer->out, ']');
}

// Writes what a pointer pointed at in its place, if that was recorded.
static bool write_pointee(struct writer *writer, unsigned param, unsigned field) {
    struct pointee pointee;
    if (!call_pointee(writer->call, param, field, &pointee))
        return false;
    if (writer->style.is_comparable && pointee.form->is_output)
        return false;
    enum api_length length = pointee.form->length_kind;
    size_t size = pointee.type->size;
    if (!pointee.bytes || (length == LENGTH_FIXED && pointee.size < size)) {
        bool is_unwritten = pointee.form->is_output && !call_succeeded(writer->call) &&
                            call_integer(writer->call, param);
        if (is_unwritten)
            append_text(writer->out, writer->style.is_json ? "null" : "?");
        return is_unwritten;
    }
    writer->param = field ? -1 : (int)param;
    if (length == LENGTH_TEXTS)
        write_texts(writer, &pointee);
    else if (length >= LENGTH_TEXT)
        write_text(writer, pointee.bytes, pointee.size);
    else if (length == LENGTH_FIXED)
        write_value(writer, pointee.type, pointee.bytes);
    else
        write_array(writer, pointee.type, pointee.bytes, size ? pointee.size / size : 0,
                    pointee.is_truncated);
    writer->param = -1;
    return true;
}

static void write_struct(struct writer *writer, const struct api_type *type, const uint8_t *bytes) {
    int param = writer->param;
    append_char(writer->out, '{');
    for (uint32_t i = 0; i < type->count; i++) {
        const struct api_member *field = api_member(writer->api, type->first + i);
        const struct api_type *field_type = api_type(writer->api, field->type);
        write_key(writer, field->name, i == 0);
        writer->param = -1;
        if (field_type->kind != TYPE_POINTER || param < 0 ||
            !write_pointee(writer, (unsigned)param, (unsigned)field->value + 1))
            write_value(writer, field_type, bytes + field->value);
    }
    append_char(writer->out, '}');
}

static void write_value(struct writer *writer, const struct api_type *type, const uint8_t *bytes) {
    bool is_signed = type->kind == TYPE_SIGNED || type->kind == TYPE_ENUM ||
                     type->kind == TYPE_STATUS || type->kind == TYPE_COUNT;
    int64_t integer = api_read_integer(bytes, type->size, is_signed);
    const struct api_member *named;
    // Some APIs pass addresses as integers, and no size is this large.
    if (writer->style.is_comparable &&
        (type->kind == TYPE_HANDLE ||
         (type->kind <= TYPE_UNSIGNED && integer >> 44 > 0 && integer >> 47 == 0))) {
        write_pointer(writer, (uint64_t)integer || type->size < sizeof integer);
        return;
    }
    switch ((enum api_type_kind)type->kind) {
    case TYPE_ENUM:
    case TYPE_STATUS:
        if ((named = api_find_member(writer->api, type, integer)))
            write_word(writer, api_string(writer->api, named->name));
        else
            append_signed(writer->out, integer);
        break;
    case TYPE_SIGNED:
    case TYPE_COUNT:
        append_signed(writer->out, integer);
        break;
    case TYPE_UNSIGNED:
        append_unsigned(writer->out, (uint64_t)integer);
        break;
    case TYPE_POINTER:
    case TYPE_HANDLE:
        if (type->size == sizeof(uint64_t))
            write_pointer(writer, (uint64_t)integer);
        else
            append_unsigned(writer->out, (uint64_t)integer);
        break;
    case TYPE_FLOAT:
        write_float(writer, bytes, type->size);
        break;
    case TYPE_SCALAR:
        if (writer->call->factor_bytes && writer->call->factor_bytes <= type->size)
            write_float(writer, bytes, writer->call->factor_bytes);
        else
            write_bytes(writer, bytes, type->size);
        break;
    case TYPE_CHAR:
        write_text(writer, bytes, type->size);
        break;
    case TYPE_FLAGS:
        write_flags(writer, type, (uint64_t)integer);
        break;
    case TYPE_STRUCT:
        write_struct(writer, type, bytes);
        break;
    case TYPE_ARRAY:
        if (api_type(writer->api, type->first)->kind == TYPE_CHAR)
            write_text(writer, bytes, type->size);
        else
            write_array(writer, api_type(writer->api, type->first), bytes, type->count, false);
        break;
    default:
        write_bytes(writer, bytes, type->size);
    }
}

static inline void write_argument(struct writer *writer, unsigned index) {
    const struct api_function *function = writer->call->function;
    const struct api_param *param = api_param(writer->api, function->first_param + index);
    const struct api_type *type = api_type(writer->api, param->type);
    if (type->kind != TYPE_POINTER || !function->pointee_count || !write_pointee(writer, index, 0))
        write_value(writer, type, writer->call->args + param->offset);
}

static void write_arguments(struct writer *writer) {
    const struct api_function *function = writer->call->function;
    for (unsigned i = 0; i < function->param_count; i++) {
        write_key(writer, api_param(writer->api, function->first_param + i)->name, i == 0);
        write_argument(writer, i);
    }
}

void append_argument(GString *out, const struct call *call, unsigned param,
                     struct call_style style) {
    write_argument(&(struct writer){out, call, call_api(call), style, -1}, param);
}

void append_arguments(GString *out, const struct call *call, struct call_style style) {
    write_arguments(&(struct writer){out, call, call_api(call), style, -1});
}

static void append_id(GString *out, const struct call *call) {
    append_char(out, '"');
    append_unsigned(out, call->track->number);
    append_char(out, '.');
    append_unsigned(out, call->number);
    append_char(out, '"');
}

const char *kernel_of_call(const struct call *call, bool is_brief) {
    static GHashTable *known[2];
    const char *name = call_kernel(call);
    if (!name)
        return NULL;
    if (!known[is_brief])
        known[is_brief] = g_hash_table_new(g_str_hash, g_str_equal);
    char *text = g_hash_table_lookup(known[is_brief], name);
    if (!text)
        g_hash_table_insert(known[is_brief], g_strdup(name),
                            text = g_strdup(text_safe(text_demangled(name, is_brief))));
    return text;
}

static void write_json(struct writer *writer) {
    GString *out = writer->out;
    const struct call *call = writer->call;
    const struct api_type *result = api_type(writer->api, call->function->result);
    const char *status = call_status_name(call);
    append_id(append_text(out, "{\"id\": "), call);
    append_signed(append_text(out, ", \"pid\": "), call_process(call)->pid);
    append_unsigned(append_text(out, ", \"tid\": "), call->tid);
    if (call_process(call)->trace->has_ranks && call_process(call)->rank >= 0)
        append_signed(append_text(out, ", \"rank\": "), call_process(call)->rank);
    append_text(out, call->parent ? ", \"parent\": " : ", \"parent\": null");
    if (call->parent)
        append_id(out, call - call->parent);
    append_signed(append_text(out, ", \"time_ns\": "), call_time_ns(call));
    append_text(out, call->result ? ", \"duration_ns\": " : ", \"duration_ns\": null");
    if (call->result)
        append_signed(out, call_end_ns(call) - call_time_ns(call));
    append_text(append_text(out, ", \"library\": \""), call_library(call)->name);
    append_text(append_text(out, "\", \"name\": \""), call_name(call));
    if (call->function->symbol != call->function->name)
        append_text(append_text(out, "\", \"symbol\": \""),
                    api_string(writer->api, call->function->symbol));
    append_text(out, "\", \"args\": {");
    write_arguments(writer);
    append_text(out, call->result ? "}, \"status\": " : "}, \"status\": null");
    if (call->result)
        append_signed(out, call->status);
    append_text(out, status ? ", \"status_name\": " : ", \"status_name\": null");
    if (status)
        write_word(writer, status);
    if (call->result && result->kind != TYPE_STATUS && result->kind != TYPE_VOID) {
        append_text(out, ", \"result\": ");
        write_value(writer, result, call->result);
    }
    const char *kernel = kernel_of_call(call, false);
    if (kernel)
        append_json_text(append_text(out, ", \"kernel\": "), kernel);
}

void append_call(GString *out, const struct call *call, struct call_style style) {
    struct writer writer = {out, call, call_api(call), style, -1};
    const struct api_type *result = api_type(writer.api, call->function->result);
    if (style.is_json) {
        write_json(&writer);
        return;
    }
    append_char(append_text(out, call_name(call)), '(');
    write_arguments(&writer);
    append_char(out, ')');
    if (!call->result) {
        append_text(out, " did not return");
    } else if (call->status) {
        append_text(append_text(out, " = "), text_status(call));
    } else if (result->kind != TYPE_VOID) {
        append_text(out, " = ");
        write_value(&writer, result, call->result);
    }
}

const char *text_call(const struct call *call) {
    GString *text = g_string_new(NULL);
    append_call(text, call, (struct call_style){0});
    return text_take(g_string_free(text, FALSE));
}

const char *text_process(const struct process *process) {
    const struct trace *trace = process->trace;
    const char *host = trace->has_hosts ? text_format(" on %s", text_safe(process->host)) : "";
    return trace->has_ranks && process->rank >= 0
               ? text_format("rank %d%s, process %d", process->rank, host, process->pid)
               : text_format("process %d%s", process->pid, host);
}

const char *text_call_id(const struct track *track, uint64_t number) {
    return text_format("%u.%" PRIu64, track->number, number);
}

const char *text_status(const struct call *call) {
    const char *name = call_status_name(call);
    return name ? text_format("%s (%d)", name, call->status)
                : text_format("status %d", call->status);
}

bool parse_call_id(const char *text, unsigned *track, uint64_t *number) {
    g_auto(GStrv) parts = g_strsplit(text, ".", 0);
    guint64 first;
    if (g_strv_length(parts) != 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 1, UINT32_MAX, &first, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 1, UINT64_MAX, number, NULL))
        return false;
    *track = (unsigned)first;
    return true;
}
