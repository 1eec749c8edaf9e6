// A recorded call. A top-level call and those inside it lie in one array, in the order of entry.
#pragma once

#include "tracer/read/trace.h"

struct call {
    const struct track *track;
    const struct api_function *function;
    const struct contract *contract; // an empty one if this cutrace does not know the function
    uint64_t number;                 // in its track; the second half of its id
    int64_t start_ns, end_ns;
    uint64_t stack; // as recorded with its entry, or zero
    const uint8_t *args;
    const uint8_t *result;    // followed by the pointees; NULL if it never returned
    const uint8_t *notes;     // where its leave record ends
    const uint8_t *notes_end; // for a top-level call, where all of its records end
    uint32_t tid;
    uint32_t size;   // it and the calls inside it
    uint32_t parent; // how many places before it its parent is; zero at the top level
    int32_t status;  // zero for a function that returns none
    uint16_t index;  // of the function
    uint8_t depth;
    uint8_t factor_bytes; // how wide alpha and beta are, once the model has found that out
    bool follows_gap, precedes_gap; // calls of its track just before or after it are lost
};

// `name` is the call itself, then each call inside it.
#define FOR_EACH_CALL(name, outer)                                                                 \
    for (const struct call *name = (outer); name < (outer) + (outer)->size; name++)

// Enough to name a call after its records are gone.
struct call_mark {
    const struct track *track; // NULL for no call
    const struct api_function *function;
    uint64_t number, stack;
    int64_t time_ns;
    uint32_t tid;
};

// Memory that an argument pointed at.
struct pointee {
    const struct api_pointee *form;
    const struct api_type *type; // of one element
    const uint8_t *bytes;        // NULL if it was not read
    size_t size;
    bool is_truncated;
};

static inline const struct process *call_process(const struct call *call) {
    return call->track->process;
}
static inline const struct api *call_api(const struct call *call) {
    return call->track->process->description->api;
}
static inline const struct function_layout *call_layout(const struct call *call) {
    return &call_process(call)->description->layouts[call->index];
}

static inline const char *call_name(const struct call *call) {
    return api_string(call_api(call), call->function->name);
}
static inline const struct api_library *call_library(const struct call *call) {
    return api_library(call->function->library);
}
// Of the driver or the runtime.
static inline bool function_is_core(const struct api_function *function) {
    return library_has(function->library, LIBRARY_CORE);
}
static inline bool call_is_core(const struct call *call) {
    return function_is_core(call->function);
}
static inline int64_t call_time_ns(const struct call *call) {
    return call->start_ns;
}
static inline int64_t call_end_ns(const struct call *call) {
    return call->end_ns;
}
// A call that may return a new address or handle counts from its end: while it ran, another thread
// may have freed the very one that it then returned.
static inline int64_t call_effect_ns(const struct call *call) {
    return call->function->pointee_count ? call->end_ns : call->start_ns;
}

static inline bool call_succeeded(const struct call *call) {
    return call->result && call->status == 0;
}
static inline bool call_is_work(const struct call *call) {
    return call->function->flags & FUNCTION_WORKS;
}
// Where its records begin.
static inline const uint8_t *call_records(const struct call *call) {
    return call->args - sizeof(struct enter_record);
}
static inline const struct call *call_root(const struct call *call) {
    while (call->parent)
        call -= call->parent;
    return call;
}

// Whether the call with this id is this one, or inside it.
static inline bool call_contains(const struct call *call, unsigned track, uint64_t number) {
    return call->track->number == track && number - call->number < call->size;
}

// Returned a status other than success, "not yet" and "the process is exiting".
bool call_failed(const struct call *call);
// The driver, the runtime or a pool said that it had no memory.
bool call_ran_out(const struct call *call);
// NULL if the function returns no status, or the description lacks this one.
const char *call_status_name(const struct call *call);
bool call_status_means(const struct call *call, enum status_meaning meaning);
// Its status says that the arguments are wrong, or are not supported.
bool call_was_rejected(const struct call *call);

// The fullest stack that was recorded for the top-level call around this one, or zero.
uint64_t call_stack(const struct call *call);
struct call_mark call_mark(const struct call *call);
const char *mark_name(const struct call_mark *mark);

// -1 if the function has no such parameter.
int call_find_param(const struct call *call, const char *name);
int64_t call_integer(const struct call *call, unsigned param);

// The recorded bytes behind a pointer argument, without their type; none if it was not read.
struct span {
    const uint8_t *bytes;
    size_t size;
};
__attribute__((pure)) struct span call_pointee_bytes(const struct call *call, unsigned param);
// What parameter `param` pointed at; with a `field`, what that pointer inside it did. Returns
// false if the function records no such thing.
bool call_pointee(const struct call *call, unsigned param, unsigned field, struct pointee *pointee);
// The text that the named parameter pointed at, or NULL.
const char *call_text(const struct call *call, const char *param);

// The mangled name of the kernel that it launched, or NULL.
const char *call_kernel(const struct call *call);

// Finds a note on this call; or the last one on it or any call inside it.
bool call_note(const struct call *call, enum event_kind kind, struct event *note);
// For a kind that repeats: `*at` is NULL at first.
bool call_next_note(const struct call *call, enum event_kind kind, const uint8_t **at,
                    struct event *note);
bool call_note_within(const struct call *call, enum event_kind kind, struct event *note);

// A copy of a top-level call and all inside it, with a count of references.
struct call *call_keep(const struct call *call);
// Puts another call in its place, if that fits and it has only these references. It may be NULL.
bool call_overwrite(const struct call *kept, size_t references, const struct call *call);
// These accept NULL.
const struct call *call_acquire(const struct call *kept);
void call_release(const struct call *kept);
