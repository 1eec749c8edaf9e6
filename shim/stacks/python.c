// A thread that is inside a C call cannot change its own frames, and they keep their code objects
// alive, so it may read them whether or not it holds the interpreter's lock.

#include "shim/stacks/python.h"

#include "shim/base/spin.h"
#include "shim/stacks/python_object.h"
#include "tracer/write/peek.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { FIRST_MINOR = 9, LAST_MINOR = 15 };

#define CODE_3_9                                                                                   \
    .code_file = 104, .code_name = 112, .code_first_line = 40, .code_lines = 120,                  \
    .ascii_data = 48, .compact_data = 72
#define CODE_3_12                                                                                  \
    .code_file = 112, .code_name = 120, .code_first_line = 68, .code_lines = 136,                  \
    .line_format = LINES_LOCATIONS, .ascii_data = 40, .compact_data = 56
#define FRAME_3_12 .frame_previous = 8, .frame_code = 0, .frame_instruction = 56

#define LAYOUT_3_14                                                                                \
    .thread_frame = 72, .cframe_frame = -1, FRAME_3_12, .frame_owner = 74,                         \
    .code_instructions = 208, CODE_3_12
#define FREE_THREADED                                                                              \
    .thread_frame = 72, .cframe_frame = -1, FRAME_3_12, .code_file = 128, .code_name = 136,        \
    .code_first_line = 84, .code_lines = 152, .line_format = LINES_LOCATIONS, .ascii_data = 56,    \
    .compact_data = 72

static const struct python_layout layouts[LAST_MINOR + 1] = {
    [9] = {.thread_frame = 24,
           .cframe_frame = -1,
           .frame_previous = 24,
           .frame_code = 32,
           .frame_instruction = 104,
           .instruction_bytes = 1,
           .line_format = LINES_LNOTAB,
           CODE_3_9},
    [10] = {.thread_frame = 24,
            .cframe_frame = -1,
            .frame_previous = 24,
            .frame_code = 32,
            .frame_instruction = 96,
            .instruction_bytes = 2,
            .line_format = LINES_RANGES,
            CODE_3_9},
    [11] = {.thread_frame = 56,
            .cframe_frame = 8,
            .frame_previous = 48,
            .frame_code = 32,
            .frame_instruction = 56,
            .frame_owner = 69,
            .code_instructions = 184,
            .code_file = 112,
            .code_name = 120,
            .code_first_line = 72,
            .code_lines = 136,
            .line_format = LINES_LOCATIONS,
            .ascii_data = 48,
            .compact_data = 72},
    [12] = {.thread_frame = 56,
            .cframe_frame = 0,
            FRAME_3_12,
            .frame_owner = 70,
            .code_instructions = 192,
            CODE_3_12},
    [13] = {.thread_frame = 72,
            .cframe_frame = -1,
            FRAME_3_12,
            .frame_owner = 70,
            .code_instructions = 200,
            CODE_3_12},
    [14] = {LAYOUT_3_14},
    [15] = {LAYOUT_3_14},
};

static const struct python_layout free_threaded[LAST_MINOR + 1] = {
    [13] = {FREE_THREADED, .frame_owner = 70, .code_instructions = 216},
    [14] = {FREE_THREADED, .frame_owner = 78, .code_instructions = 232, .state_shift = 6,
            .frame_copy_index = 72, .code_copies = 224},
};

enum {
    OWNED_BY_INTERPRETER = 3, // from here up, frames that only mark an entry from C
    REFERENCE_TAG = 3,
};

const struct python_layout *python_layout;
size_t python_header_extra;

static struct {
    const struct object *object;
    char *code_type;
    bool is_examined;
    bool is_verified; // a walk has shown that this build has its version's layout
    const char *(*thread_state)(void);
    int (*is_initialized)(void);
} python;

struct spin python_loading;

// A program that uses a variable of libpython has the copy of it that counts.
void *python_symbol(const char *name) {
    void *copy = object_address(objects, name);
    return copy ? copy : object_address(python.object, name);
}

void python_loaded(const struct object *object) {
    if (python.object || !object_address(object, "PyGILState_GetThisThreadState"))
        return;
    python_header_extra = object_address(object, "_Py_MergeZeroLocalRefcount") ? 16 : 0;
    python.object = object;
    python.thread_state = python_symbol("PyGILState_GetThisThreadState");
    python.is_initialized = python_symbol("Py_IsInitialized");
    __atomic_store_n(&python.code_type, python.is_initialized ? python_symbol("PyCode_Type") : NULL,
                     __ATOMIC_RELEASE);
}

void python_unloaded(const struct object *object) {
    if (python.object != object)
        return;
    spin_lock(&python_loading);
    python_layout = NULL;
    memset(&python, 0, sizeof python);
    python_watch_code(NULL);
    spin_unlock(&python_loading);
}

static void examine(void) {
    const char *(*get_version)(void) = python_symbol("Py_GetVersion");
    const char *version = get_version ? get_version() : "";
    long minor = strncmp(version, "3.", 2) == 0 ? strtol(version + 2, NULL, 10) : 0;
    char name[8];
    // A reference-tracing build has its fields elsewhere, the type's name among them.
    if (minor < FIRST_MINOR || minor > LAST_MINOR ||
        !peek_text((struct live_range){0}, name, python_field(python.code_type, TYPE_NAME),
                   sizeof name) ||
        strcmp(name, "code") != 0)
        return;
    const struct python_layout *layout =
        python_header_extra ? &free_threaded[minor] : &layouts[minor];
    if (!layout->thread_frame)
        return;
    python_watch_code(python.code_type);
    __atomic_store_n(&python_layout, layout, __ATOMIC_RELEASE);
}

bool python_is_running(void) {
    if (__atomic_load_n(&python_layout, __ATOMIC_ACQUIRE))
        return python.is_initialized();
    // Until a type is ready the library may not be relocated, and none of it may be called.
    const char *type = __atomic_load_n(&python.code_type, __ATOMIC_ACQUIRE);
    if (!type || python.is_examined ||
        !(*(const unsigned long *)(type + TYPE_FLAGS_AT) & TYPE_IS_READY) ||
        !python.is_initialized())
        return false;
    if (!__atomic_exchange_n(&python.is_examined, true, __ATOMIC_RELAXED))
        examine();
    return python_layout != NULL;
}

bool python_call_soon(int (*function)(void *)) {
    if (!python_is_running())
        return false;
    int (*holds_lock)(void) = python_symbol("PyGILState_Check");
    int (*add)(int (*)(void *), void *) = python_symbol("Py_AddPendingCall");
    return holds_lock && holds_lock() && add && add(function, NULL) == 0;
}

static inline const char *field(const char *object, size_t offset, bool is_verified) {
    const char *value;
    if (!is_verified)
        return python_field(object, offset);
    memcpy(&value, object + offset, sizeof value);
    return value;
}

// Another thread may be replacing the list of copies.
__attribute__((noinline)) static intptr_t copy_of_instructions(const char *code, uint32_t index) {
    return (intptr_t)python_field(python_field(code, python_layout->code_copies),
                                  (index + (size_t)1) * sizeof(void *));
}

__attribute__((always_inline)) static inline size_t
walk(const char *state, struct python_frame *frames, bool is_verified, bool is_own) {
    enum { MOST_STEPS = 4 * MAX_PYTHON_FRAMES };
    const struct python_layout *layout = python_layout;
    const char *frame = field(state, layout->thread_frame, is_verified);
    // Shutdown clears this before it frees other threads' states. It leaves their frames.
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    if (!python.is_initialized())
        return 0;
    if (frame && layout->cframe_frame >= 0)
        frame = field(frame, (size_t)layout->cframe_frame, is_verified);
    size_t count = 0;
    for (int step = 0; frame && count < MAX_PYTHON_FRAMES && step < MOST_STEPS;
         step++, frame = field(frame, layout->frame_previous, is_verified)) {
        if (layout->frame_owner && (uint8_t)(uintptr_t)field(frame, layout->frame_owner,
                                                             is_verified) >= OWNED_BY_INTERPRETER)
            continue;
        const char *code = (const char *)((uintptr_t)field(frame, layout->frame_code, is_verified) &
                                          ~(uintptr_t)REFERENCE_TAG);
        uint64_t id = !code ? 0 : is_own ? python_code_id(code) : python_hash_code(code);
        if (!id && !is_verified)
            return 0;
        intptr_t at = (intptr_t)field(frame, layout->frame_instruction, is_verified);
        uint32_t copy =
            layout->code_copies
                ? (uint32_t)(uintptr_t)field(frame, layout->frame_copy_index, is_verified)
                : 0;
        intptr_t start = copy && id ? copy_of_instructions(code, copy)
                                    : (intptr_t)code + layout->code_instructions;
        if (id)
            frames[count++] = (struct python_frame){
                code, id,
                layout->instruction_bytes ? (intptr_t)(int)at * layout->instruction_bytes
                                          : at - start};
    }
    return count;
}

size_t python_frames(struct python_frame *frames) {
    const char *state = python_is_running() ? python.thread_state() : NULL;
    if (!state)
        return 0;
    if (__builtin_expect(python.is_verified, 1))
        return walk(state, frames, true, true);
    size_t count = walk(state, frames, false, true);
    python.is_verified = count > 0;
    return count;
}

size_t python_frames_at_crash(struct python_frame *frames) {
    const char *state = python_layout ? python.thread_state() : NULL;
    return state ? walk(state, frames, false, true) : 0;
}

const char *python_thread_state(void) {
    return python_is_running() ? python.thread_state() : NULL;
}

// The thread may be running, and a walk torn. What two walks agree on, from the outermost frame in,
// was there; of the frame that has moved on, the second has the later line.
size_t python_frames_of(const char *state, struct python_frame *frames) {
    struct python_frame before[MAX_PYTHON_FRAMES];
    size_t before_count = walk(state, before, false, false);
    size_t count = walk(state, frames, false, false);
    size_t agreed = 0;
    while (agreed < MIN(count, before_count)) {
        const struct python_frame *first = &before[before_count - 1 - agreed];
        const struct python_frame *second = &frames[count - 1 - agreed];
        if (first->code_id != second->code_id || !python_describe_passing_code(second))
            break;
        agreed++;
        if (first->offset != second->offset)
            break;
    }
    memmove(frames, frames + count - agreed, agreed * sizeof *frames);
    return agreed;
}
