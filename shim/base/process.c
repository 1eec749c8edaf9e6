#include "shim/base/process.h"

#include "shim/base/catalog.h"
#include "shim/base/lock.h"
#include "shim/base/settings.h"
#include "tracer/format/leftovers.h"
#include "tracer/write/clock.h"
#include "tracer/write/files.h"
#include "tracer/write/unattended.h"

#include <sys/param.h>
#include <unistd.h>

#define APPEND(...) catalog_append(EVENT(__VA_ARGS__))

static struct {
    pid_t pid;
    bool has_calls, is_exiting;
    uint64_t status;
} process;

bool process_start(void) {
    remember_stderr();
    if (!settings_read())
        return false;
    unattended_configure(settings.library_directory);
    clock_choose();
    process_lock_reset();
    process.pid = getpid();
    catalog_begin();
    // How the first process ends is how the run did.
    if (settings.ring.is_first)
        process_raise_worth(WORTH_KEEPING);
    return true;
}

void process_reach_main(void) {
    if (!process_lock())
        return;
    if (catalog_begin()) {
        APPEND(event_main, 0);
        catalog_header()->has_reached_main = true;
    }
    process_unlock();
}

// Trouble with files that would have been deleted is not worth a word.
static struct ring_header *raise_worth(enum worth worth) {
    struct ring_header *header = catalog_begin();
    if (header)
        header->worth = MAX(header->worth, worth);
    if (worth == WORTH_KEEPING)
        ring_complain();
    return header;
}

void process_raise_worth(enum worth worth) {
    if (!process_lock())
        return;
    raise_worth(worth);
    process_unlock();
}

struct ring_header *process_begin_calls(void) {
    // Its first call comes from a destructor.
    bool is_late = process.is_exiting && !process.has_calls && !catalog_header();
    if (is_late)
        catalog_discard(false);
    struct ring_header *header = raise_worth(WORTH_KEEPING);
    if (header && is_late)
        APPEND(event_exit, .status = process.status);
    if (header && !process.has_calls) {
        ring_store_api(api_built_in);
        APPEND(event_api, .hash = api_built_in->hash);
    }
    process.has_calls = true;
    return header;
}

bool process_open_work_track(struct track_writer *track) {
    if (!process_lock())
        return false;
    bool is_open = process_begin_calls() && track_open(track);
    if (is_open)
        APPEND(event_work_track, .track = track->index);
    process_unlock();
    return is_open;
}

void process_discard(void) {
    catalog_discard(true);
}

void process_record_exec(bool is_coming) {
    if (!process_lock())
        return;
    const struct ring_header *header = catalog_header();
    if (header && header->worth == WORTH_KEEPING)
        APPEND(event_exec, .is_coming = is_coming);
    else if (header)
        catalog_discard(false);
    process_unlock();
}

void process_record_exit(int status) {
    if (!process_lock())
        return;
    const struct ring_header *header = catalog_header();
    process.is_exiting = true;
    process.status = (uint64_t)status & 0xff;
    if (header && header->worth >= (process.status ? WORTH_IF_IT_FAILS : WORTH_KEEPING))
        APPEND(event_exit, .status = process.status, .processor_ns = clock_processor_ns());
    else
        catalog_discard(true);
    if (catalog_header())
        raise_worth(WORTH_KEEPING);
    if (settings.ring.is_first && !settings.ring.packer)
        leftovers_sweep(&settings.ring.destination, NULL);
    process_unlock();
}

bool process_is_exiting(void) {
    return process.is_exiting;
}

void process_after_fork(void) {
    catalog_after_fork(process.pid);
    process = (__typeof__(process)){.pid = getpid()};
    settings.ring.is_first = false;
    process_lock_reset();
}
