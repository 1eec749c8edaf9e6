#include "shim/stacks/stack.h"

#include "shim/base/catalog.h"
#include "shim/intercept/thread.h"
#include "shim/stacks/native_stack.h"
#include "shim/stacks/python.h"
#include "shim/stacks/python_object.h"
#include "tracer/format/hash.h"

#include <sys/param.h>

// Between a launch and the line that asked for it lie nvcc's stubs and a template or two.
enum { CALL_SITE_FRAMES = 8, MOST_RETIRED = 16 };

// An address in one of these is told from what it was before by the range's generation.
static struct retired_range {
    uintptr_t start, end;
    uint64_t generation;
} retired[MOST_RETIRED];
static size_t retired_count;

THREAD_LOCAL struct stack_origin stack_origin;

// The loader's lock is held. Ranges only grow, so a reader that races with this loses nothing.
void stack_retire_code(uintptr_t start, uintptr_t end) {
    struct retired_range *range = retired;
    while (range < retired + MIN(retired_count, MOST_RETIRED - 1) &&
           (range->start >= end || range->end <= start))
        range++;
    *range = (struct retired_range){range->end ? MIN(range->start, start) : start,
                                    MAX(range->end, end), range->generation + 1};
    retired_count = MAX(retired_count, (size_t)(range - retired) + 1);
}

static uint64_t mix_generations(uint64_t id, const uintptr_t *native, size_t count) {
    for (const struct retired_range *range = retired; range < retired + retired_count; range++)
        for (size_t i = 0; i < count; i++)
            if (native[i] >= range->start && native[i] < range->end)
                id = hash_mix(id, range->generation);
    return id;
}

// Before a virtual table lies a pointer to the type's record, whose second word is its name.
static void describe_origin(uint64_t id) {
    const char *const *type = NULL;
    const char *name = NULL;
    char text[256] = "";
    if (peek(&type, stack_origin.task - 1, sizeof type) && type &&
        peek(&name, type + 1, sizeof name))
        peek_text((struct live_range){0}, text, name, sizeof text);
    CATALOG(event_stack_origin, .id = id, .parent = stack_origin.parent, .task = text);
}

__attribute__((noinline)) static void describe(uint64_t id, const struct python_frame *python,
                                               size_t python_count, const uintptr_t *native,
                                               size_t native_count) {
    struct event_stack_python places[MAX_PYTHON_FRAMES];
    for (size_t i = 0; i < python_count; i++)
        places[i] =
            (struct event_stack_python){python[i].code_id, python_describe_frame(&python[i])};
    for (size_t i = 0; i < native_count; i++) {
        struct object *object = object_at(native[i]);
        if (object) {
            object->is_in_a_stack = true;
            catalog_need_object(object);
        }
    }
    CATALOG(event_stack, .id = id, .python = places, .python_count = python_count,
            .addresses = native, .addresses_count = native_count);
    if (stack_origin.task)
        describe_origin(id);
}

uint64_t stack_record_frames(const struct python_frame *python, size_t python_count,
                             const uintptr_t *native, size_t native_count) {
    uint64_t id = 1 + stack_origin.parent + (uintptr_t)stack_origin.task;

    for (size_t i = 0; i < python_count; i++)
        id = hash_mix(id, python[i].code_id + (uint64_t)python[i].offset);
    for (size_t i = 0; i < native_count; i++)
        id = hash_mix(id, native[i]);
    id = mix_generations(id, native, native_count) | 1;
    uint64_t *recent =
        current_thread ? &current_thread->recent_stacks[(id >> 8) % RECENT_STACKS] : NULL;
    uint64_t mark = id + __atomic_load_n(&catalog_epoch, __ATOMIC_RELAXED);
    if (recent && *recent == mark)
        return id;
    if (catalog_is_new(id))
        describe(id, python, python_count, native, native_count);
    if (recent)
        *recent = mark;
    return id;
}

uint64_t stack_record(const uintptr_t *return_slot, enum stack_extent extent) {
    struct python_frame python[MAX_PYTHON_FRAMES];
    uintptr_t native[MAX_NATIVE_FRAMES];
    native[0] = *return_slot;
    size_t python_count = python_frames(python);
    size_t native_count = 1;
    // In Python the program's line is a Python line, and the native frames are the framework's.
    if (extent == STACK_WHOLE || !python_layout)
        native_count = native_stack_walk(
            return_slot, native, extent == STACK_WHOLE ? MAX_NATIVE_FRAMES : CALL_SITE_FRAMES);
    return stack_record_frames(python, python_count, native, native_count);
}
