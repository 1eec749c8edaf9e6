#include "shim/progress/assertion.h"

#include "shim/base/catalog.h"
#include "shim/base/program_libc.h"
#include "shim/base/spin.h"
#include "tracer/write/peek.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

static int (*real_vfprintf)(void *file, const char *format, va_list arguments);

// The driver prints a line in pieces. Each thread that failed has one, and the first is enough.
static struct {
    struct spin lock;
    char text[SCRATCH_BYTES];
    size_t length;
    bool is_recorded;
} line;

static void add_piece(const char *format, va_list arguments) {
    size_t room = sizeof line.text - line.length;
    int length = vsnprintf(line.text + line.length, room, format, arguments);
    line.length += MIN((size_t)MAX(length, 0), room - 1);
    char *end = strchr(line.text, '\n');
    if (end)
        *end = '\0';
    else if (line.length < sizeof line.text - 1)
        return;
    line.length = 0;
    line.is_recorded = strstr(line.text, ": block: [") != NULL;
    if (line.is_recorded)
        CATALOG(event_assertion, .text = line.text);
}

static int hooked_vfprintf(void *file, const char *format, va_list arguments) {
    if (!line.is_recorded && file == program_stderr() && spin_try(&line.lock)) {
        va_list copy;
        va_copy(copy, arguments);
        add_piece(format, copy);
        va_end(copy);
        spin_unlock(&line.lock);
    }
    return real_vfprintf(file, format, arguments);
}

// Only the driver's own calls are seen. Whatever the program has put in their way still is there.
void assertions_watch(const struct object *driver) {
    void *hook = hooked_vfprintf;
    void **import = object_import(driver, "vfprintf");
    real_vfprintf = object_address(object_defining("vfprintf"), "vfprintf");
    if (import && real_vfprintf)
        poke(import, &hook, sizeof hook);
}
