#include "analyzers/text/text.h"

#include <jansson.h>
#include <libiberty/demangle.h>
#include <string.h>

static GPtrArray *held;

const char *text_take(char *allocated) {
    if (!held)
        held = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(held, allocated);
    return allocated;
}

void text_release(void) {
    if (held)
        g_ptr_array_set_size(held, 0);
}

const char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return text_take(text);
}

const char *text_count(__int128 number) {
    GString *text = g_string_new(NULL);
    unsigned __int128 rest = number < 0 ? -(unsigned __int128)number : (unsigned __int128)number;
    for (int digits = 0; rest || !digits; rest /= 10, digits++) {
        if (digits && digits % 3 == 0)
            g_string_prepend_c(text, ',');
        g_string_prepend_c(text, (char)('0' + rest % 10));
    }
    if (number < 0)
        g_string_prepend_c(text, '-');
    return text_take(g_string_free(text, FALSE));
}

const char *text_bytes(uint64_t bytes) {
    // GLib puts a no-break space before the unit, which a search for "2 GiB" would miss.
    g_autofree char *size = g_format_size_full(bytes, G_FORMAT_SIZE_IEC_UNITS);
    GString *text = g_string_new(size);
    g_string_replace(text, "\u00a0", " ", 0);
    return text_take(g_string_free(text, FALSE));
}

const char *text_duration(int64_t ns) {
    if (ns < 1000)
        return text_format("%d ns", (int)MAX(ns, 0));
    double value = (double)ns;
    return ns < 1000000      ? text_format("%.1f us", value / 1e3)
           : ns < 1000000000 ? text_format("%.1f ms", value / 1e6)
                             : text_format("%.1f s", value / 1e9);
}

const char *text_signal(int number) {
    const char *name = sigabbrev_np(number);
    return name ? text_format("SIG%s", name) : text_format("signal %d", number);
}

const char *text_shell(const char *word) {
    bool is_plain =
        *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+./=:,@")];
    return is_plain ? word : text_take(g_shell_quote(word));
}

const char *text_plural(uint64_t count, const char *noun) {
    const char *ending = count == 1                                                    ? ""
                         : g_str_has_suffix(noun, "s") || g_str_has_suffix(noun, "ch") ? "es"
                                                                                       : "s";
    return text_format("%s %s%s", text_count(count), noun, ending);
}

const char *text_list(const GPtrArray *items, unsigned most) {
    GString *text = g_string_new(NULL);
    for (unsigned i = 0; i < MIN(items->len, most); i++)
        g_string_append_printf(text, "%s%s", i ? ", " : "", (const char *)items->pdata[i]);
    if (items->len > most)
        g_string_append_printf(text, " and %u more", items->len - most);
    return text_take(g_string_free(text, FALSE));
}

const char *text_shortened(const char *text, long most) {
    const char *valid = text_take(g_utf8_make_valid(text, -1));
    if (g_utf8_strlen(valid, -1) <= most)
        return valid;
    return text_format("%.*s…", (int)(g_utf8_offset_to_pointer(valid, most - 1) - valid), valid);
}

const char *text_demangled(const char *name, bool is_brief) {
    char *full = cplus_demangle_v3(name, is_brief ? DMGL_ANSI : DMGL_PARAMS | DMGL_ANSI);
    if (!full)
        return name;
    GString *text = g_string_new(full);
    free(full);
    g_string_replace(text, "(anonymous namespace)::", "", 0);
    char *to = text->str;
    int depth = 0;
    for (const char *at = text->str; is_brief && *at; at++) {
        depth += *at == '<';
        if (depth == 0)
            *to++ = *at;
        depth -= *at == '>' && depth > 0;
    }
    if (is_brief)
        *to = '\0';
    return text_take(g_string_free(text, FALSE));
}

const char *text_safe(const char *text) {
    GString *safe = g_string_new(NULL);
    while (*text) {
        gunichar letter = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(letter) && g_unichar_isprint(letter)) {
            g_string_append_unichar(safe, letter);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(safe, "\\x%02x", (unsigned char)*text++);
        }
    }
    return text_take(g_string_free(safe, FALSE));
}

void append_json_text(GString *out, const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    json_auto_t *string = json_string(valid);
    char *encoded = json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    g_string_append(out, encoded);
    free(encoded);
}
