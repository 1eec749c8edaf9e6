#include "analyzers/replay/buffers.h"

#include "analyzers/replay/data.h"

enum { GUARD_BYTES = 64 * 1024, VECTOR_BYTES = 16 };

// A few seconds of the plain float64 kernel.
#define MAX_REFERENCE_PRODUCTS 2e11

static void run_kernel(const struct machine *machine, const char *name, void *job) {
    static const unsigned shape[] = {KERNEL_BLOCKS, 1, 1, KERNEL_THREADS, 1, 1, 0};
    uint64_t kernel = 0;
    MUST(machine, "cuModuleGetFunction", (uintptr_t)&kernel, machine->kernels, (uintptr_t)name);
    must(machine, name, launch_kernel(machine, kernel, shape, &job));
}

static void ask_kernel(const struct machine *machine, const char *name, void *job, void *answer,
                       size_t size) {
    MUST(machine, "cuMemsetD8_v2", machine->result, 0, size);
    run_kernel(machine, name, job);
    MUST(machine, "cuMemcpy", (uintptr_t)answer, machine->result, size);
}

static uint64_t guard_size(const struct buffer *buffer) {
    return buffer->overrun + GUARD_BYTES;
}

static uint64_t address_of(const struct machine *machine, const struct range *range) {
    return machine->buffers[range->buffer] + range->offset;
}

// A copy of `from` that lies as far from a multiple of 16 as the range does.
static uint64_t copy_beside(const struct machine *machine, const struct range *range,
                            uint64_t from) {
    uint64_t copy = 0;
    MUST(machine, "cuMemAlloc_v2", (uintptr_t)&copy, range->bytes + VECTOR_BYTES);
    copy += address_of(machine, range) % VECTOR_BYTES;
    MUST(machine, "cuMemcpy", copy, from, range->bytes);
    return copy;
}

static const struct range *range_of_result(const struct plan *plan) {
    for (unsigned i = 0; plan->reference.kind && i < plan->ranges->len; i++) {
        const struct range *range =
            &g_array_index(plan->ranges, struct range, plan->ranges->len - 1 - i);
        if (g_array_index(plan->buffers, struct buffer, range->buffer).start + range->offset ==
            plan->reference.result.address)
            return range;
    }
    return NULL;
}

static void compute_reference(struct machine *machine) {
    const struct plan *plan = machine->plan;
    const struct range *result = range_of_result(plan);
    struct reference job = plan->reference;
    double products = job.kind == REFERENCE_PRODUCT ? (double)job.a.sizes[3] : 1;
    for (int i = 0; i < 4; i++)
        products *= (double)job.result.sizes[i] *
                    (job.kind == REFERENCE_CONVOLUTION && i ? (double)job.b.sizes[i] : 1);
    if (!result || products > MAX_REFERENCE_PRODUCTS)
        return;
    struct view *inputs[] = {&job.a, &job.b, &job.c};
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++) {
        int index = plan_find_buffer(plan, inputs[i]->address);
        inputs[i]->address +=
            machine->buffers[index] - g_array_index(plan->buffers, struct buffer, index).start;
    }
    machine->reference = job.result.address =
        copy_beside(machine, result, address_of(machine, result));
    run_kernel(machine, "compute_reference", &job);
}

void buffers_restore(const struct machine *machine) {
    const struct plan *plan = machine->plan;
    for (unsigned i = 0; i < plan->contents->len; i++) {
        const struct content *content = &g_array_index(plan->contents, struct content, i);
        MUST(machine, "cuMemcpy", machine->buffers[content->buffer] + content->offset,
             (uintptr_t)g_bytes_get_data(content->bytes, NULL), g_bytes_get_size(content->bytes));
    }
    for (unsigned i = 0; i < plan->table_entries->len; i++) {
        struct table_entry entry = g_array_index(plan->table_entries, struct table_entry, i);
        uint64_t pointer = resolve(machine, entry.value);
        MUST(machine, "cuMemcpy", resolve(machine, entry.place), (uintptr_t)&pointer,
             sizeof pointer);
    }
}

void buffers_make(struct machine *machine) {
    const struct plan *plan = machine->plan;
    int seed = 0;
    if (!plan->buffers->len)
        return;
    MUST(machine, "cuModuleLoadData", (uintptr_t)&machine->kernels, (uintptr_t)kernels_ptx);
    MUST(machine, "cuMemAlloc_v2", (uintptr_t)&machine->result, sizeof(struct difference));
    for (unsigned i = 0; i < plan->buffers->len; i++) {
        const struct buffer *buffer = &g_array_index(plan->buffers, struct buffer, i);
        uint64_t size = buffer->end - buffer->start;
        uint64_t *memory = &machine->buffers[i];
        MUST(machine, buffer->is_host ? "cuMemAllocHost_v2" : "cuMemAlloc_v2", (uintptr_t)memory,
             size + guard_size(buffer));
        run_kernel(machine, "fill", &(struct fill){*memory, size, FORMAT_UNKNOWN, ++seed});
        MUST(machine, "cuMemsetD8_v2", *memory + size, GUARD_BYTE, guard_size(buffer));
    }
    for (unsigned i = 0; i < plan->ranges->len; i++) {
        const struct range *range = &g_array_index(plan->ranges, struct range, i);
        run_kernel(machine, "fill",
                   &(struct fill){address_of(machine, range), range->bytes, range->format, ++seed});
    }
    MUST(machine, "cuCtxSynchronize", 0);
    buffers_restore(machine);
    compute_reference(machine);
    MUST(machine, "cuCtxSynchronize", 0);
}

void buffers_check_guards(const struct machine *machine) {
    struct replay *replay = machine->replay;
    for (unsigned i = 0; i < machine->plan->buffers->len && !replay->overrun_bytes; i++) {
        const struct buffer *buffer = &g_array_index(machine->plan->buffers, struct buffer, i);
        struct scan job = {machine->buffers[i] + buffer->end - buffer->start, guard_size(buffer),
                           machine->result};
        ask_kernel(machine, "check_guard", &job, &replay->overrun_bytes,
                   sizeof replay->overrun_bytes);
        replay->overrun_buffer = i;
    }
}

// Some units in the last place of the largest number, as sums in another order give.
static double tolerance(enum number_format format) {
    return format == FORMAT_HALF     ? 4e-3
           : format == FORMAT_BFLOAT ? 3e-2
           : format == FORMAT_FLOAT  ? 2e-5
           : format == FORMAT_DOUBLE ? 1e-12
                                     : 0;
}

static void compare(const struct machine *machine, const struct range *range, uint64_t expected,
                    struct agreement *worst) {
    struct agreement found = {.range = range};
    struct comparison job = {address_of(machine, range), expected, range->bytes, machine->result,
                             range->format};
    ask_kernel(machine, "compare", &job, &found.difference, sizeof found.difference);
    found.is_mismatch =
        found.difference.absolute > tolerance(range->format) * found.difference.scale;
    if (!worst->range || found.is_mismatch > worst->is_mismatch ||
        (found.is_mismatch == worst->is_mismatch &&
         found.difference.absolute > worst->difference.absolute))
        *worst = found;
}

void buffers_compare(const struct machine *machine, const struct conditions *conditions) {
    const struct plan *plan = machine->plan;
    struct replay *replay = machine->replay;
    uint8_t *kept = conditions->outputs;
    for (unsigned i = 0; i < plan->ranges->len; i++) {
        const struct range *range = &g_array_index(plan->ranges, struct range, i);
        if (plan->has_outputs && range->after)
            compare(machine, range,
                    copy_beside(machine, range, (uintptr_t)g_bytes_get_data(range->after, NULL)),
                    &replay->with_captured);
        if (kept && conditions->is_without_tf32)
            compare(machine, range, copy_beside(machine, range, (uintptr_t)kept),
                    &replay->with_first_run);
        else if (kept)
            MUST(machine, "cuMemcpy", (uintptr_t)kept, address_of(machine, range), range->bytes);
        kept = kept ? kept + range->bytes : NULL;
    }
    if (machine->reference)
        compare(machine, range_of_result(plan), machine->reference, &replay->with_reference);
}
