#include "analyzers/machine/stack.h"

#include "analyzers/machine/symbols.h"
#include "analyzers/text/call_text.h"
#include "analyzers/text/text.h"

#include <inttypes.h>

static const char *text_at(const json_t *array, size_t index) {
    const char *text = json_string_value(json_array_get(array, index));
    return text ? text : "";
}

static void add_native(GArray *frames, const struct process *process, int64_t time_ns,
                       uint64_t address) {
    struct frame frame = {"", "", 0, process_library_at(process, address, time_ns), address};
    const json_t *known = frame.library ? symbols_at(process, frame.library, address) : NULL;
    for (size_t i = 0; i < MAX(json_array_size(known), 1); i++) {
        const json_t *entry = json_array_get(known, i);
        frame.function = text_at(entry, 0);
        frame.file = text_at(entry, 1);
        frame.line = (int)json_integer_value(json_array_get(entry, 2));
        g_array_append_val(frames, frame);
    }
}

GArray *stack_frames(const struct process *process, uint64_t id) {
    GArray *frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
    struct event_stack stack = process_stack(process, id);
    for (size_t i = 0; i < stack.python_count; i++) {
        struct event_code code = process_code(process, stack.python[i].code);
        struct frame frame = {code.function, code.file, .line = (int)stack.python[i].line};
        g_array_append_val(frames, frame);
    }
    for (size_t i = 0; i < stack.addresses_count; i++)
        add_native(frames, process, stack.time_ns, stack.addresses[i]);
    return frames;
}

const char *frame_text(const struct frame *frame, bool has_whole_path) {
    const char *function = text_shortened(text_demangled(frame->function, true), 80);
    const char *in = *function ? " in " : "";
    if (*frame->file)
        return text_format("%s:%d%s%s", has_whole_path ? frame->file : base_name(frame->file),
                           frame->line, in, function);
    if (!frame->library)
        return text_format("0x%" PRIx64, frame->address);
    return text_format("%s+0x%" PRIx64 "%s%s",
                       has_whole_path ? frame->library->path : base_name(frame->library->path),
                       frame->address - frame->library->bias, in, function);
}

static bool contains_any(const char *text, const char *const *parts) {
    for (; *parts; parts++)
        if (strstr(text, *parts))
            return true;
    return false;
}

static bool is_runtime_function(const struct frame *frame) {
    const char *name = frame->function + strspn(frame->function, "_");
    return !*frame->file && library_owns(api_library(API_RUNTIME), name);
}

// How likely the frame is to be a line that the user wrote.
static int ownership(const struct frame *frame, const char *kernel) {
    static const char *const installed[] = {"-packages/", "/lib/python3", "<frozen ", NULL};
    static const char *const system[] = {"/usr/include/",  "/include/cuda",    "/include/crt/",
                                         "/include/cccl/", "/include/thrust/", "/include/cub/",
                                         "tmpxft_",        ".stub.c",          NULL};
    static const char *const plumbing[] = {"__device_stub_", "libcudart_static", "__cudart",
                                           "cudaLaunchKernel", NULL};
    if (!frame->address)
        return contains_any(frame->file, installed) ? 3 : 4;
    if (contains_any(frame->file, system) || contains_any(frame->function, plumbing) ||
        is_runtime_function(frame) || g_strcmp0(frame->function, kernel) == 0 ||
        (frame->library && frame->library->is_gpu_library))
        return 0;
    return *frame->function || *frame->file ? 2 : 1;
}

const char *stack_place(const struct process *process, uint64_t stack, const char *kernel) {
    g_autoptr(GArray) frames = stack_frames(process, stack);
    const struct frame *best = NULL;
    for (unsigned i = 0; i < frames->len; i++) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        // In a stripped program the first named frame is libc's, which says nothing.
        bool is_start_up = frame->library && g_str_has_prefix(frame->library->soname, "libc.so");
        // nvcc's stub for a kernel has the kernel's name, and calls one with that name inside its
        // own.
        const char *inner = i ? strstr(frame[-1].function, "__device_stub_") : NULL;
        bool is_stub = inner && *frame->function && strstr(inner, frame->function + 1);
        // Where the stack ends inside Thrust or CUB, its outermost line says most.
        bool is_nearer = best && !ownership(best, kernel) && *frame->file;
        if (!best || (!is_start_up && !is_stub &&
                      (is_nearer || ownership(frame, kernel) > ownership(best, kernel))))
            best = frame;
    }
    return best ? frame_text(best, false) : NULL;
}

const char *mark_text(const struct call_mark *mark) {
    const char *place = stack_place(mark->track->process, mark->stack, NULL);
    const char *name = mark->function->library == API_DRIVER
                           ? stack_runtime_function(mark->track->process, mark->stack)
                           : NULL;
    return text_format("%s%s%s (call %s)", name ? name : mark_name(mark), place ? " at " : "",
                       place ? place : "", text_call_id(mark->track, mark->number));
}

const char *stack_runtime_function(const struct process *process, uint64_t stack) {
    g_autoptr(GArray) frames = stack_frames(process, stack);
    const char *outermost = NULL;
    for (unsigned i = 0; i < frames->len; i++) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        if (frame->address && is_runtime_function(frame))
            outermost = frame->function;
        else if (outermost && *frame->function)
            break;
    }
    return outermost;
}

bool stack_passes_through(const struct process *process, uint64_t id, const char *part) {
    struct event_stack stack = process_stack(process, id);
    for (size_t i = 0; i < stack.addresses_count; i++) {
        const struct library *library =
            process_library_at(process, stack.addresses[i], stack.time_ns);
        if (library && strstr(library->path, part))
            return true;
    }
    return false;
}

const struct library *stack_caller(const struct process *process, uint64_t id) {
    struct event_stack stack = process_stack(process, id);
    return stack.addresses_count ? process_library_at(process, *stack.addresses, stack.time_ns)
                                 : NULL;
}
