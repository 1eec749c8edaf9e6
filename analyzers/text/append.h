// Adds to a GString, inline: `show` prints millions of words, and calls would be most of its time.
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

// Where up to `size` more bytes may be written; end_appending follows.
static inline char *begin_appending(GString *out, size_t size) {
    size_t length = out->len;
    if (G_UNLIKELY(length + size >= out->allocated_len))
        g_string_set_size(out, length + size);
    return out->str + length;
}

static inline GString *end_appending(GString *out, char *end) {
    *end = '\0';
    out->len = (size_t)(end - out->str);
    return out;
}

static inline GString *append_char(GString *out, char letter) {
    char *at = begin_appending(out, 1);
    *at = letter;
    return end_appending(out, at + 1);
}

static inline GString *append_text(GString *out, const char *text) {
    size_t size = strlen(text);
    return end_appending(out, mempcpy(begin_appending(out, size), text, size));
}

static inline void append_unsigned(GString *out, uint64_t number) {
    enum { MOST_DIGITS = 20 };
    char *end = begin_appending(out, MOST_DIGITS) + 1;
    for (uint64_t rest = number; rest >= 10; rest /= 10)
        end++;
    end_appending(out, end);
    do
        *--end = (char)('0' + number % 10);
    while (number /= 10);
}

static inline void append_signed(GString *out, int64_t number) {
    if (number < 0)
        append_char(out, '-');
    append_unsigned(out, number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static inline void append_hex(GString *out, uint64_t number) {
    char *at = mempcpy(begin_appending(out, 18), "0x", 2);
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[number >> shift & 15];
    end_appending(out, at);
}
