// Programs that print what would differ if cutrace's marks, or its thread, could be noticed.
// usage: unnoticed NAME

#include <atomic>
#include <cstdio>
#include <cuda.h>
#include <map>
#include <string>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define SHOW(value) printf("%s: %lld\n", #value, (long long)(value))

static volatile int *flags;
static int *sum;

__global__ void add(int *total, int amount) {
    atomicAdd(total, amount);
}

__global__ void await(volatile int *flag, long long most_cycles) {
    cudaTriggerProgrammaticLaunchCompletion();
    for (long long start = clock64(); !flag[0] && clock64() - start < most_cycles;) {
    }
    flag[1] = flag[0];
}

__global__ void raise_flag(volatile int *flag) {
    *flag = 1;
}

__global__ void speak() {
    printf("from the GPU\n");
}

static void start() {
    cudaMalloc(&sum, sizeof *sum);
    cudaMemset(sum, 0, sizeof *sum);
    cudaHostAlloc((void **)&flags, 64, cudaHostAllocMapped);
    flags[0] = flags[1] = 0;
    // Loading a kernel waits for those that run.
    add<<<1, 1>>>(sum, 0);
    await<<<1, 1>>>(flags, 0);
    raise_flag<<<1, 1>>>(flags + 8);
    cudaDeviceSynchronize();
}

static int total() {
    int value = -1;
    SHOW(cudaDeviceSynchronize());
    cudaMemcpy(&value, sum, sizeof value, cudaMemcpyDeviceToHost);
    return value;
}

static cudaStream_t new_stream() {
    cudaStream_t stream;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    return stream;
}

static void add_many(cudaStream_t stream, int count, int amount = 1) {
    for (int i = 0; i < count; i++)
        add<<<1, 1, 0, stream>>>(sum, amount);
}

template <typename Work>
static cudaGraph_t captured(cudaStream_t stream, Work work,
                            cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal) {
    cudaGraph_t graph = nullptr;
    cudaStreamBeginCapture(stream, mode);
    work();
    SHOW(cudaStreamEndCapture(stream, &graph));
    return graph;
}

static std::vector<cudaGraphNode_t> nodes_of(cudaGraph_t graph) {
    size_t count = 0, edges = 0;
    cudaGraphGetNodes(graph, nullptr, &count);
    std::vector<cudaGraphNode_t> nodes(count);
    cudaGraphGetNodes(graph, nodes.data(), &count);
    cudaGraphGetEdges(graph, nullptr, nullptr, nullptr, &edges);
    printf("%zu nodes, %zu edges\n", count, edges);
    return nodes;
}

static cudaGraphExec_t run(cudaGraph_t graph, cudaStream_t stream, int options = 0) {
    cudaGraphExec_t executable = nullptr;
    SHOW(cudaGraphInstantiate(&executable, graph, options));
    SHOW(cudaGraphLaunch(executable, stream));
    SHOW(total());
    nodes_of(graph);
    return executable;
}

static void capture_modes() {
    cudaStream_t busy = new_stream(), stream = new_stream();
    for (auto mode : {cudaStreamCaptureModeGlobal, cudaStreamCaptureModeThreadLocal,
                      cudaStreamCaptureModeRelaxed}) {
        await<<<1, 1, 0, busy>>>(flags, 1 << 26);
        auto work = [&] {
            for (int i = 0; i < 20; i++, usleep(1000)) {
                add_many(stream, 2);
                add_many(busy, 1);
            }
        };
        run(captured(stream, work, mode), stream);
    }
}

static void graph_update() {
    cudaStream_t stream = new_stream(), side = new_stream();
    cudaEvent_t event;
    cudaEventCreate(&event);
    auto forked = [&](int count, int amount) {
        return captured(stream, [&] {
            add_many(stream, 20, amount);
            cudaEventRecord(event, stream);
            cudaStreamWaitEvent(side, event);
            add_many(side, count, amount);
            add_many(stream, 5, amount);
            cudaEventRecord(event, side);
            cudaStreamWaitEvent(stream, event);
        });
    };
    cudaGraph_t graph = forked(30, 1);
    cudaGraphExec_t executable = run(graph, stream);
    for (int count : {30, 31, 30}) {
        cudaGraphExecUpdateResultInfo info;
        cudaGraph_t update = forked(count, count);
        SHOW(cudaGraphExecUpdate(executable, update, &info));
        SHOW(info.result);
        nodes_of(update);
        cudaGraphLaunch(executable, stream);
        SHOW(total());
    }
    cudaKernelNodeParams parameters;
    int amount = 100000;
    void *arguments[] = {&sum, &amount};
    std::vector<cudaGraphNode_t> nodes = nodes_of(graph);
    cudaGraphKernelNodeGetParams(nodes[17], &parameters);
    parameters.kernelParams = arguments;
    SHOW(cudaGraphExecKernelNodeSetParams(executable, nodes[17], &parameters));
    SHOW(cudaGraphNodeSetEnabled(executable, nodes[3], 0));
    cudaGraphLaunch(executable, stream);
    SHOW(total());
    cudaGraphExecUpdateResultInfo info;
    SHOW(cudaGraphExecUpdate(executable, graph, &info));
    run(graph, stream);
}

static void unusual_graphs() {
    cudaStream_t stream = new_stream();
    cudaGraph_t plain = captured(stream, [&] { add_many(stream, 40); });
    cudaGraph_t parent, clone;
    cudaGraphNode_t node;
    run(plain, stream, cudaGraphInstantiateFlagDeviceLaunch);
    run(plain, stream);
    cudaGraphClone(&clone, plain);
    run(clone, stream);
    cudaGraphCreate(&parent, 0);
    run(parent, stream);
    cudaGraphAddChildGraphNode(&node, parent, nullptr, 0, plain);
    run(parent, stream);
    auto allocating = [&] {
        void *memory;
        cudaMallocAsync(&memory, 64, stream);
        add_many(stream, 40);
        cudaFreeAsync(memory, stream);
    };
    run(captured(stream, allocating), stream);
    SHOW(cudaGetLastError());
}

static void own_streams() {
    std::vector<std::thread> threads;
    await<<<1, 1, 0, cudaStreamPerThread>>>(flags, 1ll << 33);
    for (int i = 0; i < 8; i++)
        threads.emplace_back([] {
            add_many(cudaStreamPerThread, 500);
            raise_flag<<<1, 1, 0, cudaStreamPerThread>>>(flags);
        });
    for (std::thread &thread : threads)
        thread.join();
    SHOW(total());
    SHOW(flags[1]);
}

static void contexts() {
    for (int round = 0; round < 2; round++) {
        CUcontext context;
        SHOW(cuCtxCreate(&context, nullptr, 0, 0));
        start();
        cudaStream_t stream = new_stream();
        run(captured(stream, [&] { add_many(stream, 40); }), stream);
        add_many(stream, 900);
        SHOW(cuCtxDestroy(context));
        cudaSetDevice(0);
        start();
        add_many(nullptr, 900);
        SHOW(cudaDeviceReset());
        start();
        add_many(nullptr, 900);
        SHOW(total());
    }
}

// The first kernel sees the flag only if the second one runs beside it.
static void overlap() {
    cudaStream_t stream = new_stream();
    cudaLaunchAttribute attribute = {cudaLaunchAttributeProgrammaticStreamSerialization};
    attribute.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config = {1, 1, 0, stream, &attribute, 1};
    auto work = [&] {
        await<<<1, 1, 0, stream>>>(flags, 1ll << 32);
        cudaLaunchKernelEx(&config, raise_flag, flags);
    };
    work();
    total();
    SHOW(flags[1]);
    flags[0] = flags[1] = 0;
    run(captured(stream, work), stream);
    SHOW(flags[1]);
}

static void forks() {
    for (int i = 0; i < 5; i++) {
        int status;
        add_many(nullptr, 500);
        fflush(stdout);
        if (!fork())
            _exit(cudaDeviceSynchronize());
        wait(&status);
        SHOW(status);
    }
    SHOW(total());
}

static void exit_while_busy() {
    await<<<1, 1>>>(flags, 1 << 28);
    add_many(nullptr, 500);
    exit(7);
}

static void many_streams() {
    std::vector<cudaStream_t> streams(10000);
    for (cudaStream_t &stream : streams)
        add_many(stream = new_stream(), 2);
    SHOW(total());
    for (cudaStream_t stream : streams)
        cudaStreamDestroy(stream);
    SHOW(cudaGetLastError());
}

static void full_card() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph = captured(stream, [&] { add_many(stream, 40); });
    size_t taken = 0;
    void *memory;
    run(graph, stream);
    for (size_t size = 1ull << 36; size >= 512; size /= 2)
        while (cudaMalloc(&memory, size) == cudaSuccess)
            taken += size;
    fprintf(stderr, "%zu MiB\n", taken >> 20);
    cudaGetLastError();
    await<<<1, 1, 0, stream>>>(flags, 1 << 26);
    add_many(stream, 5000);
    SHOW(cudaGetLastError());
    run(graph, stream);
}

template <typename Work> static void fill_queue(Work work) {
    std::atomic<int> queued(0);
    std::thread observer([&] {
        sleep(2);
        SHOW(queued / 16);
        *flags = 1;
    });
    await<<<1, 1>>>(flags, 1ll << 40);
    for (; queued < 5000; queued++)
        work();
    observer.join();
    SHOW(total());
    *flags = 0;
}

static void queue_depth() {
    cudaStream_t stream = new_stream();
    cudaGraphExec_t executable = run(captured(stream, [&] { add_many(stream, 40); }), stream);
    fill_queue([] { add_many(nullptr, 1); });
    fill_queue([&] { cudaGraphLaunch(executable, nullptr); });
}

// Loading the marks' kernel now would hold the graph up behind the kernel that waits for it.
static void graph_beside_waiting_kernel() {
    cudaStream_t waiting = new_stream(), stream = new_stream();
    await<<<1, 1, 0, waiting>>>(flags, 1ll << 33);
    run(captured(stream,
                 [&] {
                     add_many(stream, 40);
                     raise_flag<<<1, 1, 0, stream>>>(flags);
                 }),
        stream);
    SHOW(flags[1]);
}

static void device_printf() {
    speak<<<1, 1>>>();
    usleep(300000);
    printf("from the host\n");
    total();
}

int main(int, char **arguments) {
#define CASE(name) {#name, name}
    std::map<std::string, void (*)()> cases = {CASE(capture_modes),
                                               CASE(graph_update),
                                               CASE(unusual_graphs),
                                               CASE(own_streams),
                                               CASE(contexts),
                                               CASE(overlap),
                                               CASE(forks),
                                               CASE(exit_while_busy),
                                               CASE(many_streams),
                                               CASE(full_card),
                                               CASE(queue_depth),
                                               CASE(device_printf),
                                               CASE(graph_beside_waiting_kernel)};
    start();
    cases.at(arguments[1])();
}
