// A kernel that never ends, with the host doing one thing or another behind it.
// usage: hangs wait|sleep|free|load|flood|graph|other_stream

#include <string>
#include <unistd.h>

__global__ void await_peer(volatile int *flag) {
    while (!*flag) {
    }
}

__global__ void tick(int *count) {
    ++*count;
}

__global__ void never_loaded() {}

int main(int, char **arguments) {
    std::string then = arguments[1];
    int *memory;
    cudaStream_t stream, other;
    cudaEvent_t event;
    cudaMalloc(&memory, 8);
    cudaMemset(memory, 0, 8);
    cudaStreamCreate(&stream);
    cudaStreamCreate(&other);
    cudaEventCreate(&event);
    tick<<<1, 1>>>(memory + 1);
    cudaDeviceSynchronize();
    alarm(2);
    if (then == "graph")
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    tick<<<1, 1, 0, stream>>>(memory + 1);
    await_peer<<<1, 1, 0, stream>>>(memory);
    if (then == "other_stream") {
        cudaEventRecord(event, stream);
        cudaStreamWaitEvent(stream = other, event);
    }
    for (int i = 0; i < (then == "flood" ? 5000 : 7); i++)
        tick<<<1, 1, 0, stream>>>(memory + 1);
    if (then == "graph") {
        cudaGraph_t graph;
        cudaGraphExec_t executable;
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&executable, graph);
        cudaGraphLaunch(executable, stream);
    }
    if (then == "sleep")
        pause();
    if (then == "free")
        cudaFree(memory);
    if (then == "load")
        never_loaded<<<1, 1, 0, other>>>();
    cudaDeviceSynchronize();
}
