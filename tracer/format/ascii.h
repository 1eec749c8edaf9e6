// The shim's copy of libc has no ctype tables in the program's threads.
#pragma once

#include <stdbool.h>
#include <stddef.h>

static inline bool is_upper(char letter) {
    return letter >= 'A' && letter <= 'Z';
}
static inline bool is_lower(char letter) {
    return letter >= 'a' && letter <= 'z';
}
static inline bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}
static inline bool is_alphanumeric(char letter) {
    return is_upper(letter) || is_lower(letter) || is_digit(letter);
}
static inline int to_lower(char letter) {
    return is_upper(letter) ? letter | ' ' : letter;
}

// Whether the first `length` letters of the two are the same, in either case.
static inline bool is_spelled(const char *text, const char *word, size_t length) {
    size_t i = 0;
    while (i < length && to_lower(text[i]) == to_lower(word[i]))
        i++;
    return i == length;
}
