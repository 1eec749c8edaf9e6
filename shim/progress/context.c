#include "shim/progress/context.h"

#include "kernels/kernels.h"
#include "shim/evidence/driver.h"
#include "shim/progress/cuda.h"

#include <sys/mman.h>

enum { WORD_BYTES = 64 << 10 };

static struct {
    struct spin lock;
    struct context *first;
} contexts;

static struct context *make(void *handle) {
    struct context *context;
    if (cuda.push_context(handle))
        return NULL;
    int device = driver_current_device();
    cuda.pop_context(&(void *){NULL});
    if (TAKE(context, 1))
        *context = (struct context){handle, device, .words = {.is_fixed = true}};
    return context;
}

struct context *context_of(void *handle) {
    spin_lock(&contexts.lock);
    struct context *context = contexts.first;
    while (context && context->handle != handle)
        context = context->next;
    if (!context && handle && (context = make(handle))) {
        context->next = contexts.first;
        contexts.first = context;
    }
    spin_unlock(&contexts.lock);
    return context;
}

struct context *context_current(void) {
    void *handle = NULL;
    cuda.current_context(&handle);
    return context_of(handle);
}

// Queues and graphs go on pointing at them.
static void end(void *handle, int device) {
    spin_lock(&contexts.lock);
    for (struct context **link = &contexts.first, *context; (context = *link);) {
        if (handle ? context->handle == handle
                   : context->device == device && !context->was_created) {
            __atomic_store_n(&context->is_dead, true, __ATOMIC_RELEASE);
            *link = context->next;
        } else {
            link = &context->next;
        }
    }
    spin_unlock(&contexts.lock);
}

void contexts_end_one(void *handle) {
    end(handle, -1);
}

void contexts_end_primary(int device) {
    end(NULL, device);
}

void contexts_forget(void) {
    memset(&contexts, 0, sizeof contexts);
}

// The memory is the shim's own, so that it can be read whatever becomes of the context.
static bool map_words(struct context *context) {
    enum { PORTABLE = 1, DEVICE_MAP = 2 };
    char *start =
        mmap(NULL, WORD_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uint64_t address;
    if (start == MAP_FAILED || cuda.register_memory(start, WORD_BYTES, PORTABLE | DEVICE_MAP) ||
        cuda.device_address(&address, start, 0))
        return false;
    context->device_offset = address - (uintptr_t)start;
    context->words.next = start;
    context->words.end = start + WORD_BYTES;
    return true;
}

void context_load_mark(struct context *context) {
    void *module;
    void *mark;
    if (__atomic_exchange_n(&context->has_tried_mark, true, __ATOMIC_RELAXED))
        return;
    int capture_mode = cuda_relax();
    if (cuda.load_module(&module, mark_ptx) == 0 &&
        cuda.module_function(&mark, module, MARK_KERNEL) == 0 && map_words(context))
        __atomic_store_n(&context->mark, mark, __ATOMIC_RELEASE);
    cuda_restore(capture_mode);
}

uint32_t *context_take_words(struct context *context, size_t count) {

    return arena_take(&context->words, count * sizeof(uint32_t));
}
