#include "shim/stack.h"

#include "shim/native_stack.h"
#include "shim/process.h"
#include "shim/python.h"
#include "shim/thread.h"

// Between a launch and the line that asked for it lie nvcc's stubs and a template or two.
enum { CALL_SITE_FRAMES = 8 };

__attribute__((noinline)) static void describe(uint64_t id, const struct python_frame *python,
                                               size_t python_count, const uintptr_t *native,
                                               size_t native_count) {
    uint64_t numbers[2 + 2 * MAX_PYTHON_FRAMES + MAX_NATIVE_FRAMES] = {id, python_count};
    size_t count = 2;
    for (size_t i = 0; i < python_count; i++) {
        numbers[count++] = python_record_code(python[i].code);
        numbers[count++] = (uint64_t)python_line(&python[i]);
    }
    for (size_t i = 0; i < native_count; i++)
        numbers[count++] = native[i];
    CATALOG(EVENT_STACK, .numbers = numbers, .number_count = count);
}

uint64_t stack_record_frames(const struct python_frame *python, size_t python_count,
                             const uintptr_t *native, size_t native_count) {
    uint64_t id = 1;
    for (size_t i = 0; i < python_count; i++)
        id = hash_mix(id, python_code_id(python[i].code) + (uint64_t)python[i].offset);
    for (size_t i = 0; i < native_count; i++)
        id = hash_mix(id, native[i]);
    id |= 1;
    uint64_t *recent =
        current_thread ? &current_thread->recent_stacks[(id >> 8) % RECENT_STACKS] : NULL;
    if (recent && *recent == id)
        return id;
    if (process_is_new(id))
        describe(id, python, python_count, native, native_count);
    if (recent)
        *recent = id;
    return id;
}

uint64_t stack_record(const uintptr_t *return_slot, enum stack_extent extent) {
    struct python_frame python[MAX_PYTHON_FRAMES];
    uintptr_t native[MAX_NATIVE_FRAMES];
    native[0] = *return_slot;
    size_t python_count = python_frames(python);
    size_t native_count = 1;
    // In Python the program's line is a Python line, and the native frames are the framework's.
    if (extent == STACK_WHOLE || !python_is_present())
        native_count = native_stack_walk(
            return_slot, native, extent == STACK_WHOLE ? MAX_NATIVE_FRAMES : CALL_SITE_FRAMES);
    return stack_record_frames(python, python_count, native, native_count);
}
