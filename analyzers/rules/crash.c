// wrong-memory, use-after-free: the CPU crashed on memory of CUDA's.

#include "analyzers/rules/outcome.h"
#include "analyzers/rules/rules.h"

#include <inttypes.h>

static const char *fix_for(const struct process *process, uint64_t stack,
                           const struct allocation *allocation) {
    if (allocation->freed.track)
        return "Release it after its last use.";
    if (allocation->kind == MEMORY_MANAGED)
        return "On this machine the CPU may not touch managed memory while a kernel runs: call "
               "cudaDeviceSynchronize first.";
    if (stack_passes_through(process, stack, "/libmpi"))
        return "This MPI does not take device pointers: copy the data to the host first, or use a "
               "CUDA-aware build.";
    g_autoptr(GArray) frames = stack_frames(process, stack);
    for (guint i = 0; i < frames->len; i++)
        if (strstr(g_array_index(frames, struct frame, i).function, "thrust"))
            return "Thrust takes a raw pointer for host memory: pass thrust::device first, or wrap "
                   "it with thrust::device_pointer_cast.";
    return "Copy the data to the host with cudaMemcpy and use that copy, or allocate it with "
           "cudaMallocManaged.";
}

void examine_crash(const struct model *model, const struct state *state, GPtrArray *findings) {
    (void)model;
    const struct allocation *allocation = allocation_crashed_on(state);
    if (!allocation) {
        decline("it did not crash on memory of CUDA's, outside a call");
        return;
    }
    struct event_crash crash = crash_of(state->process);
    bool is_freed = allocation->freed.track;
    struct finding *finding =
        finding_new(is_freed ? RULE_USE_AFTER_FREE : RULE_WRONG_MEMORY, state->process,
                    crash.time_ns, "the CPU used %s, and crashed with SIGSEGV",
                    is_freed                             ? "memory that CUDA had freed"
                    : allocation->kind == MEMORY_MANAGED ? "managed memory that the GPU had"
                                                         : "a pointer to the GPU's memory");
    finding->stack = crash.stack;
    finding_add(finding, "0x%" PRIx64 " is %s bytes into an allocation that was made by %s",
                crash.address, text_count(crash.address - allocation->address),
                mark_text(&allocation->made));
    if (is_freed)
        finding_add(finding, "it was released by %s", mark_text(&allocation->freed));
    finding->fix = fix_for(state->process, crash.stack, allocation);
    g_ptr_array_add(findings, finding);
}
