// Launches a kernel many times, and has one launch fault. Prints that launch's grid.
// usage: planted chain|overlapping|independent|graph|updated SEED [KIND]

#include <cassert>
#include <cstdio>
#include <random>
#include <string>
#include <vector>

#include "planted.cuh"

static std::mt19937 generator;
static std::vector<cudaStream_t> streams;
static cudaEvent_t event;
static int *plan, *out;
static cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};

static int below(int limit) {
    return generator() % limit;
}

static void follow(cudaStream_t later, cudaStream_t earlier) {
    cudaEventRecord(event, earlier);
    cudaStreamWaitEvent(later, event);
}

static void launch_all(int first, int count, bool are_chained, int most_cycles) {
    cudaStream_t last = streams[0];
    for (int grid = first; grid < first + count; grid++) {
        cudaStream_t stream = streams[below(streams.size())];
        if (are_chained && stream != last)
            follow(stream, last);
        cudaLaunchConfig_t config = {dim3(grid), 32, 0, last = stream, &overlap, below(2) == 0};
        cudaLaunchKernelEx(&config, obey, plan, out, below(most_cycles));
    }
    follow(streams[0], last);
}

static cudaGraph_t capture(int first, int count, int most_cycles) {
    cudaGraph_t graph;
    generator.seed(count);
    cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal);
    launch_all(first, count, true, most_cycles);
    cudaStreamEndCapture(streams[0], &graph);
    return graph;
}

int main(int argument_count, char **arguments) {
    std::string shape = arguments[1];
    generator.seed(std::stoul(arguments[2]));
    bool is_graph = shape == "graph" || shape == "updated";
    int count = 20 + below(is_graph ? 200 : 2000);
    int first = shape == "updated" ? 1000 : 1;
    int chosen[] = {first + below(count), 1 + below(KIND_COUNT - 1)};
    chosen[1] = argument_count > 3 ? std::stoi(arguments[3]) : chosen[1];
    int most_cycles = 1 << (8 + below(13));
    overlap.val.programmaticStreamSerializationAllowed = shape == "overlapping";
    streams.resize(shape == "overlapping" ? 1 : 1 + below(8));
    printf("PLANTED %d kind %d on %zu streams\n", chosen[0], chosen[1], streams.size());
    fflush(stdout);
    for (cudaStream_t &stream : streams)
        cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMalloc(&plan, sizeof chosen);
    cudaMalloc(&out, 64);
    cudaMemsetAsync(plan, 0, sizeof chosen, streams[0]);
    cudaGraphExec_t executable;
    if (is_graph) {
        cudaGraphExecUpdateResultInfo result;
        cudaGraphInstantiate(&executable, capture(1, count, most_cycles));
        if (shape == "updated")
            cudaGraphExecUpdate(executable, capture(first, count, most_cycles), &result);
        cudaGraphLaunch(executable, streams[0]);
    }
    cudaMemcpyAsync(plan, chosen, sizeof chosen, cudaMemcpyHostToDevice, streams[0]);
    cudaDeviceSynchronize();
    for (int i = 0; is_graph && i < 3; i++)
        cudaGraphLaunch(executable, streams[0]);
    if (!is_graph)
        launch_all(first, count, shape == "chain", most_cycles);
    return cudaDeviceSynchronize() != cudaSuccess;
}
