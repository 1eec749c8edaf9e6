#include "shim/entry/static_tls.h"

#include "shim/base/process.h"
#include "shim/base/restart.h"
#include "tracer/format/settings.h"
#include "tracer/write/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

// What is left of a glibc's spare TLS if it cannot be given more.
enum { FIXED_ROOM = 1280, MAX_VARIABLE_BYTES = 8192 };

static size_t needed, granted = SPARE_TLS_BYTES;

// The program's children must not inherit the room, which comes out of each thread's stack.
void static_tls_configure(void) {
    char *note = getenv("CUTRACE_TLS");
    char *tunables = getenv("GLIBC_TUNABLES");
    char *ours = tunables ? strrchr(tunables, ':') : NULL;
    if (!note || *note != '+')
        return;
    granted = strtoul(note, NULL, 10);
    *note = '0';
    if (tunables)
        *(ours ? ours : tunables) = '\0';
}

static bool loader_has_tunable(void) {
    for (const struct object *loader = objects; loader < objects + object_count; loader++) {
        for (size_t i = 0; loader->bias == getauxval(AT_BASE) && i < loader->segment_count; i++)
            if (loader->segments[i].p_type == PT_LOAD &&
                memmem((void *)(loader->bias + loader->segments[i].p_vaddr),
                       loader->segments[i].p_filesz, TLS_TUNABLE, strlen(TLS_TUNABLE)))
                return true;
    }
    return getauxval(AT_BASE) == 0;
}

// Whether code that was loaded earlier reaches one of its variables at a fixed offset.
static bool is_reached_directly(const struct object *object) {
    for (const struct object *user = objects; user < object; user++) {
        size_t count = user == objects || user->has_static_tls ? object_symbol_count(user) : 0;
        // A program that exports nothing has only undefined symbols, and these are not hashed.
        count = !count && user == objects && user->gnu_hash ? user->gnu_hash[1] : count;
        for (const Elf64_Sym *symbol = user->symbols; symbol < user->symbols + count; symbol++)
            if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS && symbol->st_shndx == SHN_UNDEF &&
                object_find(object, user->names + symbol->st_name, NULL))
                return true;
    }
    return false;
}

static void restart_with_room(void) {
    static char tunables[MAX_VARIABLE_BYTES] = "GLIBC_TUNABLES=";
    char note[48];
    char *value = tunables + strlen(tunables);
    snprintf(note, sizeof note, "CUTRACE_TLS=+%zu", needed + SPARE_TLS_BYTES);
    if (setting_more_tls(getenv("GLIBC_TUNABLES"), needed, value,
                         sizeof tunables - (size_t)(value - tunables))) {
        process_discard();
        restart_program(environ, (char *[]){tunables, note}, 2);
    }
}

void static_tls_loaded(const struct object *object) {
    for (size_t i = 0; object != objects && i < object->segment_count; i++)
        if (object->segments[i].p_type == PT_TLS &&
            (object->has_static_tls || is_reached_directly(object)))
            needed += object->segments[i].p_memsz + object->segments[i].p_align;
    if (needed <= granted || getenv("LD_TRACE_LOADED_OBJECTS"))
        return;
    if (loader_has_tunable()) {
        restart_with_room();
    } else if (needed > FIXED_ROOM) {
        say("process %d is not traced: this glibc cannot load %s beside an audit library", getpid(),
            object->soname);
        process_discard();
        restart_program(environ, (char *[]){"LD_AUDIT="}, 1);
    }
}
