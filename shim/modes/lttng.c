// --lttng: passes each record on to the provider module, which is loaded at the first call.

#include "shim/intercept/mode.h"
#include "shim/modes/modes.h"
#include "tracer/format/settings.h"

#include "shim/base/catalog.h"
#include "shim/base/program_libc.h"
#include "shim/base/settings.h"
#include "shim/modes/lttng/provider.h"
#include "tracer/write/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static lttng_emitter *emit;
static bool is_on;

// Threads may each get here: the loader gives them all the same module.
static void load(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" LTTNG_MODULE, settings.library_directory);
    void *module = program_dlopen(path);
    emit = module ? program_dlsym(module, LTTNG_EMIT) : NULL;
    if (emit || !__atomic_exchange_n(&is_on, false, __ATOMIC_RELAXED))
        return;
    const char *problem =
        access(path, F_OK) == 0
            ? "liblttng-ust.so.1 cannot be loaded; install LTTng-UST 2.13 or later"
            : "this cutrace was built without it; install liblttng-ust-dev and build again";
    say("--lttng is off in process %d, and the rest is recorded: %s", getpid(), problem);
    CATALOG(event_option_off, .option = "--lttng", .reason = problem);
}

static void pass_on(struct thread *thread, const uint8_t *record, uint32_t function) {
    const struct record *header = (const struct record *)record;
    bool is_exit = header->kind == RECORD_LEAVE;
    size_t skip = is_exit ? sizeof(struct leave_record) : sizeof(struct enter_record);
    bool was_quiet = thread_is_quiet();
    if (!was_quiet)
        thread_begin_quiet();
    if (!emit && is_on)
        load();
    if (emit)
        emit(api_built_in, function, is_exit, record + skip, header->size - skip);
    if (!was_quiet)
        thread_end_quiet(thread);
}

void lttng_configure(void) {
    if ((is_on = setting_is_on(getenv("CUTRACE_LTTNG"))))
        record_listener = pass_on;
}
