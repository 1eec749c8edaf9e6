// A stand-in for the driver, NVML and NCCL, for tests. It proves nothing about the real ones.
//
// The libraries that programs load are generated: each of their functions asks sim_call, which
// gives what a script has chosen, or else calls sim_NAME if there is one, or else returns success.
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    INVALID_VALUE = 1,
    OUT_OF_MEMORY = 2,
    NOT_INITIALIZED = 3,
    NO_DEVICE = 100,
    INVALID_DEVICE = 101,
    INVALID_CONTEXT = 201,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    NOT_READY = 600,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
};

enum { MAX_GPUS = 8 };

struct gpu {
    uint64_t memory, used;
    uint64_t others; // what another process holds
    int fault;       // the status of every call, once the driver has noticed
    uint64_t noticed_ns;
};

// A script sets these before cuInit.
extern struct machine {
    int gpu_count;
    int version;
    uint64_t notice_ns; // how long after a fault the driver learns of it
    struct gpu gpus[MAX_GPUS];
} sim_machine;

struct kernel {
    char name[128];
    uint64_t takes_ns; // all ones for one that never ends
    int fault;
};

// Something that a stream does. Until `is_done` says so, nothing after it starts.
struct operation {
    bool (*is_done)(struct operation *operation, struct gpu *gpu);
    void *subject;
    uint64_t value, started_ns;
    struct operation *next;
};

extern pthread_mutex_t sim_lock;

// The calling thread's, or NULL.
struct gpu *current_gpu(void);
int gpu_status(const struct gpu *gpu);
// What any call in the current context returns now; zero if all is well.
int context_status(void);
int enqueue(void *handle, struct operation operation);
uint64_t now_ns(void);
bool kernel_has_run(struct operation *operation, struct gpu *gpu);

struct graph *graph_new(void);
// It comes after the one that was last captured, which is returned.
struct node **graph_capture(struct graph *graph, struct kernel *kernel, unsigned grid);
