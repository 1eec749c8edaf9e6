// Streams, events and kernels. Work is done when its time has come and someone looks.

#include "tests/sim/sim.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_THREADS = 1024, MAX_DYNAMIC_SHARED = 48 << 10, PAUSE_US = 100 };

struct stream {
    struct gpu *gpu;
    struct operation *first, *last;
    enum { NOT_CAPTURING, CAPTURING, INVALIDATED } capture;
    unsigned flags;
    struct graph *graph; // that it captures
    struct node **captured;
    struct stream *next;
};

struct event {
    uint64_t recorded, reached; // how often
    struct gpu *gpu;
};

int sim_cuStreamSynchronize(void *stream);

static struct stream *streams, *default_streams[MAX_GPUS];

uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void advance(void) {
    pthread_mutex_lock(&sim_lock);
    for (struct stream *stream = streams; stream; stream = stream->next) {
        for (struct operation *operation; (operation = stream->first) && !stream->gpu->fault;) {
            operation->started_ns = operation->started_ns ? operation->started_ns : now_ns();
            if (!operation->is_done(operation, stream->gpu))
                break;
            stream->first = operation->next;
            free(operation);
        }
    }
    pthread_mutex_unlock(&sim_lock);
}

static int status_now(void) {
    advance();
    return context_status();
}

int sim_cuStreamCreate(struct stream **made, unsigned flags) {
    *made = calloc(1, sizeof **made);
    pthread_mutex_lock(&sim_lock);
    **made = (struct stream){.gpu = current_gpu(), .flags = flags, .next = streams};
    streams = *made;
    pthread_mutex_unlock(&sim_lock);
    return 0;
}

static struct stream *stream_of(void *handle) {
    struct stream **own = &default_streams[current_gpu() - sim_machine.gpus];
    if (!*own)
        sim_cuStreamCreate(own, 0);
    return (uintptr_t)handle > 2 ? handle : *own;
}

int enqueue(void *handle, struct operation operation) {
    if (status_now())
        return context_status();
    struct stream *stream = stream_of(handle);
    if (stream->gpu != current_gpu())
        return INVALID_HANDLE;
    if (stream->capture)
        return stream->capture == INVALIDATED ? CAPTURE_INVALIDATED : 0;
    struct operation *copy = memcpy(malloc(sizeof operation), &operation, sizeof operation);
    pthread_mutex_lock(&sim_lock);
    *(stream->first ? &stream->last->next : &stream->first) = copy;
    stream->last = copy;
    pthread_mutex_unlock(&sim_lock);
    advance();
    return 0;
}

bool kernel_has_run(struct operation *operation, struct gpu *gpu) {
    const struct kernel *kernel = operation->subject;
    if (now_ns() - operation->started_ns < kernel->takes_ns)
        return false;
    gpu->noticed_ns = now_ns() + sim_machine.notice_ns;
    gpu->fault = kernel->fault;
    return !kernel->fault;
}

int sim_cuLaunchKernel(struct kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                       unsigned x, unsigned y, unsigned z, unsigned shared, void *stream) {
    if (!grid_x || !grid_y || !grid_z || x * y * z - 1 >= MAX_THREADS ||
        shared > MAX_DYNAMIC_SHARED)
        return INVALID_VALUE;
    struct stream *on = context_status() ? NULL : stream_of(stream);
    if (on && on->capture == CAPTURING)
        on->captured = graph_capture(on->graph, kernel, grid_x);
    int status = enqueue(stream, (struct operation){kernel_has_run, .subject = kernel});
    return status || !getenv("CUDA_LAUNCH_BLOCKING") ? status : sim_cuStreamSynchronize(stream);
}

// CUlaunchConfig
struct config {
    unsigned shape[7];
    void *stream;
};

int sim_cuLaunchKernelEx(const struct config *config, struct kernel *kernel) {
    const unsigned *shape = config->shape;
    return sim_cuLaunchKernel(kernel, shape[0], shape[1], shape[2], shape[3], shape[4], shape[5],
                              shape[6], config->stream);
}

int sim_cuFuncGetName(const char **name, const struct kernel *kernel) {
    *name = kernel->name;
    return 0;
}

int sim_cuKernelGetName(void) {
    return INVALID_HANDLE;
}

int sim_cuFuncGetParamInfo(void) {
    return INVALID_VALUE;
}

int sim_cuFuncGetAttribute(int *value, int attribute) {
    *value = attribute == 0 ? MAX_THREADS : attribute == 8 ? MAX_DYNAMIC_SHARED : 0;
    return 0;
}

int sim_cuEventCreate(struct event **event) {
    *event = calloc(1, sizeof **event);
    (*event)->gpu = current_gpu();
    return context_status();
}

static bool reach(struct operation *operation, struct gpu *gpu) {
    (void)gpu;
    ((struct event *)operation->subject)->reached = operation->value;
    return true;
}

int sim_cuEventRecord(struct event *event, void *stream) {
    return enqueue(stream, (struct operation){reach, event, .value = ++event->recorded});
}

int sim_cuEventQuery(const struct event *event) {
    advance();
    int status = gpu_status(event->gpu);
    return status ? status : event->reached == event->recorded ? 0 : NOT_READY;
}

static bool is_reached(struct operation *operation, struct gpu *gpu) {
    (void)gpu;
    return ((struct event *)operation->subject)->reached >= operation->value;
}

int sim_cuStreamWaitEvent(void *stream, struct event *event) {
    return enqueue(stream, (struct operation){is_reached, event, .value = event->recorded});
}

int sim_cuStreamQuery(void *handle) {
    if (status_now())
        return context_status();
    struct stream *stream = stream_of(handle);
    if (!stream->capture)
        return stream->first ? NOT_READY : 0;
    stream->capture = INVALIDATED;
    return CAPTURE_UNSUPPORTED;
}

int sim_cuStreamSynchronize(void *stream) {
    int status;
    while ((status = sim_cuStreamQuery(stream)) == NOT_READY)
        usleep(PAUSE_US);
    return status;
}

int sim_cuCtxSynchronize(void) {
    int status = status_now();
    for (struct stream *stream = streams; stream && !status; stream = stream->next)
        status = stream->gpu == current_gpu() ? sim_cuStreamSynchronize(stream) : 0;
    return status;
}

int sim_cuStreamBeginCapture_v2(void *stream) {
    stream_of(stream)->capture = CAPTURING;
    stream_of(stream)->graph = graph_new();
    return 0;
}

int sim_cuStreamIsCapturing(void *stream, int *status) {
    *status = (int)stream_of(stream)->capture;
    return 0;
}

int sim_cuStreamGetCaptureInfo_v3(void *stream, int *status, const uint64_t *id,
                                  struct graph **graph, struct node ***nodes, const void *data,
                                  size_t *count) {
    (void)id, (void)data;
    *graph = stream_of(stream)->graph;
    *nodes = stream_of(stream)->captured;
    *count = *nodes != NULL;
    return sim_cuStreamIsCapturing(stream, status);
}

int sim_cuStreamGetCtx(void *stream, struct gpu **context) {
    *context = stream_of(stream)->gpu;
    return 0;
}

int sim_cuStreamGetFlags(void *stream, unsigned *flags) {
    *flags = stream_of(stream)->flags;
    return 0;
}

int sim_cuStreamEndCapture(void *handle, void **graph) {
    struct stream *stream = stream_of(handle);
    int status = stream->capture == INVALIDATED ? CAPTURE_INVALIDATED : 0;
    stream->capture = NOT_CAPTURING;
    *graph = status ? NULL : stream->graph;
    return status;
}
