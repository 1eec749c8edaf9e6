#include "shim/evidence/overheard.h"

#include "tracer/write/event.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#define MARK " ** "
#define LEAD MARK "On entry to "

static int (*real_vfprintf)(void *file, const char *format, va_list arguments);
static size_t (*real_fwrite)(const void *bytes, size_t size, size_t count, void *file);

// The first in a call is its cause, and later ones only pass it on.
static void hear(const char *text, size_t length) {
    struct thread *thread = current_thread;
    if (!thread || !thread->depth || thread->overheard.calls == thread->track.calls)
        return;
    thread->overheard.calls = thread->track.calls;
    length = MIN(length, sizeof thread->overheard.text - 1);
    *(char *)mempcpy(thread->overheard.text, text, length) = '\0';
}

// If the track has recorded another call since, that may have been the one that it was about.
void overheard_note(struct thread *thread) {
    if (thread->overheard.calls == thread->track.calls && *thread->overheard.text)
        NOTE(&thread->track, note_library_log, .text = thread->overheard.text);
    thread->overheard.calls = 0;
}

static int hooked_fprintf(void *file, const char *format, ...) {
    va_list arguments;
    if (strncmp(format, LEAD, strlen(LEAD)) == 0) {
        char text[OVERHEARD_BYTES];
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format + strlen(MARK), arguments);
        va_end(arguments);
        hear(text, strlen(text));
    }
    va_start(arguments, format);
    int result = real_vfprintf(file, format, arguments);
    va_end(arguments);
    return result;
}

static size_t hooked_fwrite(const char *bytes, size_t size, size_t count, void *file) {
    if (size * count > strlen(LEAD) && memcmp(bytes, LEAD, strlen(LEAD)) == 0)
        hear(bytes + strlen(MARK), size * count - strlen(MARK));
    return real_fwrite(bytes, size, count, file);
}

// Only the library's own calls are seen. Whatever the program has put in their way still is there.
void overhear_library(const struct object *object) {
    if (!library_has(object->library, LIBRARY_PRINTS_COMPLAINTS))
        return;
    void **import = object_import(object, "fprintf");
    if (import && (real_vfprintf = object_address(object_defining("fprintf"), "vfprintf")))
        poke(import, &(void *){hooked_fprintf}, sizeof *import);
    import = object_import(object, "fwrite");
    if (import && (real_fwrite = object_address(object_defining("fwrite"), "fwrite")))
        poke(import, &(void *){hooked_fwrite}, sizeof *import);
}
