#include "shim/base/environment.h"

#include "shim/base/settings.h"
#include "tracer/format/settings.h"

#include <elf.h>
#include <stdio.h>
#include <unistd.h>

// The added variables come last, and this is the first of them.
#define ADDED_MARK "CUTRACE_ADDED=1"

static struct {
    char bytes[4 * PATH_MAX];
    char *variables[MOST_ADDED_VARIABLES - 4];
    size_t used, count;
} kept;

bool environment_next(struct environment_walk *walk) {
    if (!walk->next)
        return false;
    walk->has_failed =
        !peek_through(&walk->pointers, (uintptr_t)walk->next++, &walk->variable, sizeof(char *)) ||
        (walk->variable &&
         !peek_through(&walk->texts, (uintptr_t)walk->variable, walk->start,
                       sizeof walk->start - 1) &&
         !peek_text((struct live_range){0}, walk->start, walk->variable, sizeof walk->start));
    return !walk->has_failed && walk->variable;
}

static bool is_named(const char *variable, const char *name) {
    size_t length = strcspn(name, "=");
    return strncmp(variable, name, length) == 0 && variable[length] == '=';
}

const char *environment_find(char *const *environment, const char *name) {
    for (struct environment_walk walk = {.next = environment}; environment_next(&walk);)
        if (is_named(walk.start, name))
            return walk.variable + strcspn(name, "=") + 1;
    return NULL;
}

static void keep(const char *start, const char *rest) {
    size_t room = sizeof kept.bytes - kept.used;
    size_t size = (size_t)snprintf(kept.bytes + kept.used, room, "%s%s", start, rest) + 1;
    if (size > room || kept.count == sizeof kept.variables / sizeof *kept.variables)
        return;
    kept.variables[kept.count++] = kept.bytes + kept.used;
    kept.used += size;
}

void environment_configure(void) {
    char tunable[sizeof TLS_TUNABLE + 16];
    setting_more_tls(NULL, SPARE_TLS_BYTES, tunable, sizeof tunable);
    keep("LD_AUDIT=", settings.library);
    keep("GLIBC_TUNABLES=", tunable);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "CUTRACE_", strlen("CUTRACE_")) == 0 &&
            !is_named(*variable, ADDED_MARK) && !is_named(*variable, "CUTRACE_RESTARTED") &&
            !is_named(*variable, "CUTRACE_TLS"))
            keep(*variable, "");
}

static bool mentions(const char *variable, const char *word) {
    char text[PATH_MAX / 4];
    return peek_text((struct live_range){0}, text, variable, sizeof text) && strstr(text, word);
}

static bool loads_shim(const struct environment_walk *walk, const char *name) {
    return is_named(walk->start, name) && mentions(walk->variable, SHIM_NAME);
}

struct environment_survey environment_survey(char *const *environment) {
    struct environment_survey survey = {0};
    struct environment_walk walk = {.next = environment};
    bool has_run = false;
    bool has_output = false;
    bool has_given_up = false; // as the preloaded copy would take it
    for (; environment_next(&walk); survey.count++) {
        survey.loads_shim |= loads_shim(&walk, "LD_AUDIT");
        // A preloaded copy sets up a run by itself.
        survey.starts_shim |= loads_shim(&walk, "LD_PRELOAD");
        has_given_up |= strcmp(walk.start, "LD_AUDIT=") == 0;
        has_run |= is_named(walk.start, "CUTRACE_RUN");
        has_output |= is_named(walk.start, "CUTRACE_OUTPUT");
    }
    survey.starts_shim =
        survey.loads_shim ? has_run && has_output : survey.starts_shim && !has_given_up;
    survey.is_wild = walk.has_failed;
    return survey;
}

void environment_without_shim(char **copy, char *const *environment, size_t count) {
    for (struct environment_walk walk = {.next = environment}; count-- && environment_next(&walk);)
        if (!loads_shim(&walk, "LD_AUDIT") && !loads_shim(&walk, "LD_PRELOAD"))
            *copy++ = (char *)walk.variable;
    *copy = NULL;
}

// The loader takes each LD_AUDIT and GLIBC_TUNABLES that there is, so the child's own stay.
void environment_with_shim(char **copy, char *const *environment, size_t count) {
    bool is_needless[MOST_ADDED_VARIABLES] = {false};
    for (struct environment_walk walk = {.next = environment};
         count-- && environment_next(&walk);) {
        *copy++ = (char *)walk.variable;
        for (size_t i = 0; i < kept.count; i++)
            is_needless[i] |= is_named(walk.start, kept.variables[i]) &&
                              (i > 1 || mentions(walk.variable, i ? TLS_TUNABLE : SHIM_NAME));
    }
    char **added = copy;
    *copy++ = ADDED_MARK;
    for (size_t i = 0; i < kept.count; i++)
        if (!is_needless[i])
            *copy++ = kept.variables[i];
    if ((copy - added) % 2)
        *copy++ = ADDED_MARK;
    *copy = NULL;
}

// Go's runtime and others find the auxiliary vector by walking past the environment's end, so the
// places that become free are filled with entries that mean nothing.
void environment_hide_added(void) {
    char **first = environ;
    while (*first && strcmp(*first, ADDED_MARK) != 0)
        first++;
    size_t count = 0;
    while (first[count])
        count++;
    for (size_t i = 0; i < count; i++)
        first[i] = i % 2 && count % 2 == 0 ? (char *)AT_IGNORE : NULL;
}
