// Writes protobuf's wire format. Perfetto needs so few messages that generated code would be more.
#pragma once

#include "analyzers/text/append.h"

static inline void pb_varint(GString *out, uint64_t number) {
    char *at = begin_appending(out, 10);
    for (; number >= 0x80; number >>= 7)
        *at++ = (char)(number | 0x80);
    *at = (char)number;
    end_appending(out, at + 1);
}

static inline void pb_number(GString *out, unsigned field, uint64_t number) {
    pb_varint(out, field << 3);
    pb_varint(out, number);
}

static inline void pb_fixed(GString *out, unsigned field, uint64_t number) {
    pb_varint(out, field << 3 | 1);
    end_appending(out, mempcpy(begin_appending(out, sizeof number), &number, sizeof number));
}

// A message or a text follows. Its length is filled in by pb_end, as a varint of four bytes.
static inline size_t pb_begin(GString *out, unsigned field) {
    pb_varint(out, field << 3 | 2);
    return end_appending(out, begin_appending(out, 4) + 4)->len;
}

static inline void pb_end(GString *out, size_t begun) {
    size_t length = out->len - begun;
    for (size_t i = 0; i < 4; i++, length >>= 7)
        out->str[begun - 4 + i] = (char)((length & 0x7f) | (i < 3 ? 0x80 : 0));
}

static inline void pb_text(GString *out, unsigned field, const char *text) {
    size_t begun = pb_begin(out, field);
    pb_end(append_text(out, text), begun);
}
