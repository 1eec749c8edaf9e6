// CUDA's contexts, each of which owns the events and the mapped memory that were made in it.
#pragma once

#include "shim/base/arena.h"

#include <stdint.h>

struct context {
    void *handle;
    int device;
    bool was_created; // by cuCtxCreate, so that it outlasts a reset of the device
    bool is_dead;
    int fault;      // the status that it answers everything with
    uint64_t asked; // when the question began that first got that answer
    struct queue *spare_queues;
    bool has_tried_mark;
    void *mark;             // the kernel; or NULL
    struct arena words;     // host memory that the GPU can write
    uint64_t device_offset; // from a word's address to the one that the GPU knows it by
    struct context *next;
};

// NULL if there is no memory, or the driver does not know the handle.
struct context *context_of(void *handle);
struct context *context_current(void);

void contexts_end_one(void *handle);
void contexts_end_primary(int device);
void contexts_forget(void);

// The context must be the current one, and idle: later work would wait for the kernels that run.
void context_load_mark(struct context *context);
// Zeroed words for it to write, or NULL.
uint32_t *context_take_words(struct context *context, size_t count);
