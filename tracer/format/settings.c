#include "tracer/format/settings.h"

#include "tracer/api/api.h"

#include <stdio.h>
#include <stdlib.h>

// The shim's libc has no ctype tables in the program's threads.
static bool is_same_word(const char *a, const char *b) {
    while (*a && (*a | ' ') == (*b | ' ') && *b) {
        a++;
        b++;
    }
    return !*a && !*b;
}

bool setting_is_on(const char *value) {
    return value && (is_same_word(value, "1") || is_same_word(value, "yes") ||
                     is_same_word(value, "true") || is_same_word(value, "on"));
}

uint64_t setting_size(const char *text) {
    static const char units[] = "kmgt";
    char *rest;
    double size = strtod(text, &rest);
    rest += strspn(rest, " ");
    const char *unit = *rest ? strchr(units, *rest | ' ') : NULL;
    for (const char *each = units; unit && each <= unit; each++)
        size *= 1024;
    rest += unit != NULL;
    bool is_whole = !*rest || is_same_word(rest, "b") || (unit && is_same_word(rest, "ib"));
    return is_whole && size >= 1 && size < 0x1p63 ? (uint64_t)size : 0;
}

uint64_t setting_max_size(const char *text) {
    uint64_t size = text && *text ? setting_size(text) : 1 << 30;
    return size < LEAST_MAX_SIZE ? 0 : size;
}

bool setting_more_tls(const char *tunables, size_t more, char *to, size_t size) {
    enum { GLIBC_DEFAULT = 512 };
    size_t spare = GLIBC_DEFAULT;
    tunables = tunables ? tunables : "";
    for (const char *at = tunables; (at = strstr(at, TLS_TUNABLE "="));)
        spare = strtoul(at += strlen(TLS_TUNABLE "="), NULL, 0);
    return (size_t)snprintf(to, size, "%s%s" TLS_TUNABLE "=%zu", tunables, *tunables ? ":" : "",
                            spare + more) < size;
}

static const char *take_field(const char *text, char *field, size_t size) {
    size_t length = strcspn(text, ":");
    *(char *)mempcpy(field, text, length < size ? length : 0) = '\0';
    return text + length + (text[length] == ':');
}

static bool names_function(const struct injection *injection, const struct api_function *function) {
    return is_same_word(api_string(api_built_in, function->name), injection->function) ||
           is_same_word(api_string(api_built_in, function->symbol), injection->function);
}

int injection_status(const struct injection *injection, uint32_t function) {
    const struct api_function *described = api_function(api_built_in, function);
    const struct api_type *type = api_type(api_built_in, described->result);
    if (type->kind != TYPE_STATUS || !names_function(injection, described))
        return 0;
    char *end;
    long number = strtol(injection->status, &end, 10);
    for (uint32_t i = 0; i < type->count; i++) {
        const struct api_member *member = api_member(api_built_in, type->first + i);
        if (*end ? is_same_word(api_string(api_built_in, member->name), injection->status)
                 : member->value == number)
            return (int)member->value;
    }
    return 0;
}

const char *setting_injection(const char *text, struct injection *injection) {
    text = take_field(text, injection->function, sizeof injection->function);
    text = take_field(text, injection->status, sizeof injection->status);
    char *end;
    injection->nth = strtoull(text, &end, 10);
    if (!*injection->function || !*injection->status || *end ||
        (*text && (*text < '1' || *text > '9')))
        return "the form is FUNCTION:STATUS[:NTH], with NTH from 1";
    const char *problem = "there is no such function";
    for (uint32_t i = 0; i < api_count(api_built_in, SECTION_FUNCTIONS); i++) {
        if (injection_status(injection, i))
            return NULL;
        if (names_function(injection, api_function(api_built_in, i)))
            problem = "that is not one of the function's failing statuses";
    }
    return problem;
}

// fnmatch may allocate, which the shim must not.
bool setting_matches(const char *glob, const char *name) {
    const char *after_star = NULL;
    const char *retry = NULL;
    while (*name) {
        if (*glob == '*') {
            after_star = ++glob;
            retry = name;
        } else if (*glob && (*glob == '?' || (*glob | ' ') == (*name | ' '))) {
            glob++;
            name++;
        } else if (after_star) {
            glob = after_star;
            name = ++retry;
        } else {
            return false;
        }
    }
    return !glob[strspn(glob, "*")];
}
