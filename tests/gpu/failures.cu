// Mistakes that people report, each beside its near miss. usage: failures NAME [fixed]

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudnn.h>
#include <cufft.h>

#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <sys/resource.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define MUST(call) must((int)(call), #call)

static void must(int status, const char *call) {
    if (status) {
        printf("%s returned %d\n", call, status);
        exit(1);
    }
}

static bool fixed;
static std::map<std::string, void (*)()> programs;

#define PROGRAM(name)                                                                              \
    static void name();                                                                            \
    static bool name##_is_listed = programs.emplace(#name, name).second;                           \
    static void name()

static const float one = 1, zero = 0;

__constant__ float weights[8];

__global__ void scale(float *values, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count)
        values[at] = values[at] * 2 + weights[0];
}

__global__ void stage(float *values) {
    extern __shared__ float tile[];
    tile[threadIdx.x] = values[threadIdx.x];
    __syncthreads();
    values[threadIdx.x] = tile[31 - threadIdx.x];
}

__global__ void many_registers(double *values) {
    double held[48];
#pragma unroll
    for (int i = 0; i < 48; i++)
        held[i] = values[i + threadIdx.x];
    for (int round = 0; round < (int)values[0]; round++)
#pragma unroll
        for (int i = 0; i < 48; i++)
            held[i] = held[i] * held[(i + 7) % 48] + round;
#pragma unroll
    for (int i = 0; i < 48; i++)
        values[i + threadIdx.x] = held[i];
}

__global__ void follow_links(const int *links, float *values) {
    if (blockIdx.x == 3 && threadIdx.x == 5)
        values[0] = values[(long)links[0] << 20]; // the line that faults
    __syncthreads();
}

__global__ void check_labels(const int *labels) {
    assert(labels[threadIdx.x] < 10); // the line that asserts
}

__global__ void load_wide(const char *bytes, float4 *out) {
    *out = *(const float4 *)bytes;
}

__global__ void spin(volatile int *flag) {
    while (!*flag) {
    }
}

template <typename T = float> static T *device(size_t count) {
    T *pointer;
    MUST(cudaMalloc(&pointer, count * sizeof(T)));
    return pointer;
}

static int *device_int(int value) {
    int *pointer = device<int>(32);
    std::vector<int> values(32, value);
    MUST(cudaMemcpy(pointer, values.data(), 32 * sizeof(int), cudaMemcpyHostToDevice));
    return pointer;
}

static void take_all_memory(size_t spare) {
    void *kept = device<char>(spare + 1), *block;
    for (size_t size = (size_t)1 << 37; size >= 1024; size >>= 1)
        while (cudaMalloc(&block, size) == cudaSuccess) {
        }
    cudaGetLastError();
    if (spare)
        cudaFree(kept);
}

static cublasHandle_t blas() {
    cublasHandle_t handle;
    MUST(cublasCreate(&handle));
    return handle;
}

static cudnnHandle_t dnn() {
    cudnnHandle_t handle;
    MUST(cudnnCreate(&handle));
    return handle;
}

static cudaStream_t stream() {
    cudaStream_t made;
    MUST(cudaStreamCreate(&made));
    return made;
}

static cudnnTensorDescriptor_t tensor(int n, int c, int h, int w) {
    cudnnTensorDescriptor_t made;
    MUST(cudnnCreateTensorDescriptor(&made));
    MUST(cudnnSetTensor4dDescriptor(made, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, n, c, h, w));
    return made;
}

static cublasStatus_t multiply(cublasHandle_t handle, const float *a, const float *alpha = &one) {
    return cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 64, 64, 64, alpha, a, 64, device(4096), 64,
                       &zero, device(4096), 64);
}

static void convolve(int filter_channels, int output_side, size_t missing_workspace) {
    cudnnHandle_t handle = dnn();
    cudnnTensorDescriptor_t x = tensor(2, 3, 32, 32), y = tensor(2, 8, output_side, output_side);
    cudnnFilterDescriptor_t w;
    cudnnConvolutionDescriptor_t convolution;
    cudnnConvolutionFwdAlgo_t algorithm = missing_workspace
                                              ? CUDNN_CONVOLUTION_FWD_ALGO_FFT
                                              : CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM;
    size_t workspace = 1 << 20;
    MUST(cudnnCreateFilterDescriptor(&w));
    MUST(cudnnSetFilter4dDescriptor(w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 8, filter_channels, 3,
                                    3));
    MUST(cudnnCreateConvolutionDescriptor(&convolution));
    MUST(cudnnSetConvolution2dDescriptor(convolution, 0, 0, 1, 1, 1, 1, CUDNN_CROSS_CORRELATION,
                                         CUDNN_DATA_FLOAT));
    MUST(cudnnSetConvolutionMathType(convolution, CUDNN_FMA_MATH));
    if (missing_workspace)
        MUST(cudnnGetConvolutionForwardWorkspaceSize(handle, x, w, convolution, y, algorithm,
                                                     &workspace));
    MUST(cudnnConvolutionForward(handle, &one, x, device(6144), w, device(1024), convolution,
                                 algorithm, device<char>(workspace),
                                 workspace - (fixed ? 0 : missing_workspace), &zero, y,
                                 device(16384)));
}

// Launches

PROGRAM(empty_grid) {
    int count = fixed ? 256 : 100;
    scale<<<count / 256, 256>>>(device(256), count);
    MUST(cudaGetLastError());
}

PROGRAM(grid_and_block_swapped) {
    scale<<<fixed ? 4096 : 256, fixed ? 256 : 4096>>>(device(1 << 20), 1 << 20);
}

PROGRAM(shared_memory_without_opt_in) {
    if (fixed)
        MUST(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 65536));
    stage<<<1, 32, 65536>>>(device(32));
    MUST(cudaGetLastError());
}

PROGRAM(too_many_registers) {
    double *values = device<double>(2048);
    MUST(cudaMemset(values, 0, 2048 * sizeof(double)));
    many_registers<<<1, fixed ? 256 : 1024>>>(values);
    MUST(cudaGetLastError());
}

PROGRAM(cooperative_grid_too_large) {
    float *values = device(32);
    int count = 32;
    void *arguments[] = {&values, &count};
    MUST(cudaLaunchCooperativeKernel((void *)scale, fixed ? 4 : 100000, 256, arguments));
}

// Arguments

PROGRAM(malloc_without_sizeof) {
    std::vector<float> values(1000);
    MUST(
        cudaMemcpy(device<char>(fixed ? 4000 : 1000), values.data(), 4000, cudaMemcpyHostToDevice));
}

PROGRAM(int_size_wraps) {
    volatile int side = 25000;
    void *matrix;
    MUST(cudaMalloc(&matrix, fixed ? (size_t)side * side * 4 : (int)(4U * side * side)));
}

PROGRAM(pitch_in_elements) {
    std::vector<float> image(64 * 64);
    MUST(cudaMemcpy2D(device(4096), 256, image.data(), fixed ? 256 : 64, 256, 64,
                      cudaMemcpyHostToDevice));
}

PROGRAM(memset_of_host_memory) {
    MUST(cudaMemset(fixed ? device(1024) : malloc(4096), 0, 4096));
}

PROGRAM(free_of_pinned_memory) {
    void *pinned;
    MUST(cudaMallocHost(&pinned, 4096));
    MUST(fixed ? cudaFreeHost(pinned) : cudaFree(pinned));
}

PROGRAM(double_free) {
    float *values = device(1024);
    MUST(cudaFree(values));
    MUST(cudaFree(fixed ? nullptr : values));
}

PROGRAM(copy_past_constant) {
    float values[16] = {};
    MUST(cudaMemcpyToSymbol(weights, values, fixed ? sizeof weights : sizeof values));
}

PROGRAM(pointer_as_symbol) {
    float values[8] = {};
    MUST(cudaMemcpyToSymbol(fixed ? (const void *)weights : device(8), values, sizeof values));
}

PROGRAM(host_matrix_to_cublas) {
    std::vector<float> a(4096);
    MUST(multiply(blas(), fixed ? device(4096) : a.data()));
}

PROGRAM(device_alpha_in_host_mode) {
    MUST(multiply(blas(), device(4096), fixed ? &one : device(1)));
}

PROGRAM(handle_after_destroy) {
    cublasHandle_t handle = blas();
    if (!fixed)
        MUST(cublasDestroy(handle));
    MUST(multiply(handle, device(4096)));
}

PROGRAM(batch_stride_in_bytes) {
    long stride = fixed ? 1024 : 4096;
    MUST(cublasSgemmStridedBatched(blas(), CUBLAS_OP_N, CUBLAS_OP_N, 32, 32, 32, &one, device(4096),
                                   32, stride, device(4096), 32, 1024, &zero, device(4096), 32,
                                   1024, 4));
}

PROGRAM(transposed_vector_too_short) {
    MUST(cublasSgemv(blas(), CUBLAS_OP_T, 300, 20, &one, device(6000), 300,
                     device(fixed ? 300 : 20), 1, &zero, device(20), 1));
}

PROGRAM(lt_shapes_disagree) {
    cublasLtHandle_t handle;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t a, b, c;
    MUST(cublasLtCreate(&handle));
    MUST(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    MUST(cublasLtMatrixLayoutCreate(&a, CUDA_R_32F, 16, 32, 16));
    MUST(cublasLtMatrixLayoutCreate(&b, CUDA_R_32F, fixed ? 32 : 48, 8, 48));
    MUST(cublasLtMatrixLayoutCreate(&c, CUDA_R_32F, 16, 8, 16));
    float *result = device(128);
    MUST(cublasLtMatmul(handle, operation, &one, device(512), a, device(384), b, &zero, result, c,
                        result, c, nullptr, nullptr, 0, 0));
}

PROGRAM(filter_channels_disagree) {
    convolve(fixed ? 3 : 4, 30, 0);
}

PROGRAM(output_assumes_padding) {
    convolve(3, fixed ? 30 : 32, 0);
}

PROGRAM(workspace_too_small) {
    convolve(3, 30, 4096);
}

PROGRAM(real_fft_output_too_short) {
    cufftHandle plan;
    MUST(cufftPlan1d(&plan, 1024, CUFFT_R2C, 4));
    MUST(cufftExecR2C(plan, device(4096), device<cufftComplex>(fixed ? 513 * 4 : 512 * 4)));
}

// Faults

PROGRAM(host_pointer_to_kernel) {
    std::vector<float> values(256);
    scale<<<1, 256>>>(fixed ? device(256) : values.data(), 256);
}

PROGRAM(index_from_data) {
    float *values = device(256);
    int *links = device_int(fixed ? 0 : 1 << 20);
    scale<<<1, 256>>>(values, 256);
    MUST(cudaDeviceSynchronize());
    follow_links<<<8, 32>>>(links, values);
    usleep(200000);
    blas();
}

PROGRAM(assertion_in_graph) {
    cudaStream_t captured = stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    int *labels = device_int(fixed ? 9 : 10);
    MUST(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    check_labels<<<1, 32, 0, captured>>>(labels);
    MUST(cudaStreamEndCapture(captured, &graph));
    MUST(cudaGraphInstantiate(&executable, graph));
    MUST(cudaGraphLaunch(executable, captured));
}

PROGRAM(fault_in_built_graph) {
    cudaGraph_t graph;
    cudaGraphNode_t node;
    cudaGraphExec_t executable;
    float *values = device(256);
    int *links = device_int(fixed ? 0 : 1 << 20);
    void *arguments[] = {&links, &values};
    cudaKernelNodeParams launch = {(void *)follow_links, 8, 32, 0, arguments};
    MUST(cudaGraphCreate(&graph, 0));
    MUST(cudaGraphAddKernelNode(&node, graph, nullptr, 0, &launch));
    MUST(cudaGraphInstantiate(&executable, graph));
    MUST(cudaGraphLaunch(executable, 0));
}

PROGRAM(misaligned_vector_load) {
    load_wide<<<1, 1>>>(device<char>(64) + (fixed ? 16 : 4), device<float4>(1));
}

PROGRAM(unchecked_malloc) {
    float *values = nullptr;
    cudaMalloc(&values, fixed ? 1024 : (size_t)1 << 41);
    scale<<<1, 256>>>(values, 256);
}

PROGRAM(buffer_after_reset) {
    float *values = device(1 << 20);
    MUST(cudaDeviceReset());
    MUST(cudaMemset(fixed ? device(1 << 20) : values, 0, 4096));
}

// State

PROGRAM(wait_during_capture) {
    cudaStream_t captured = stream();
    cudaGraph_t graph;
    float *values = device(256);
    MUST(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    scale<<<1, 256, 0, captured>>>(values, 256);
    if (!fixed)
        MUST(cudaStreamSynchronize(captured));
    MUST(cudaStreamEndCapture(captured, &graph));
}

PROGRAM(thread_without_context) {
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&context, 0));
    MUST(cuCtxSetCurrent(context));
    std::thread([=] {
        CUdeviceptr buffer;
        if (fixed)
            MUST(cuCtxSetCurrent(context));
        MUST(cuMemAlloc(&buffer, 1024));
    }).join();
}

PROGRAM(stream_of_other_context) {
    CUcontext second;
    float *values = device(256);
    cudaStream_t first = stream();
    MUST(cuCtxCreate(&second, nullptr, 0, 0));
    cudaEvent_t event;
    MUST(cudaEventCreate(&event));
    MUST(cudaEventRecord(event, fixed ? stream() : first));
    (void)values;
}

PROGRAM(fork_after_work) {
    int status;
    if (!fixed)
        device(1);
    if (fork() == 0) {
        blas();
        exit(0);
    }
    wait(&status);
    exit(WEXITSTATUS(status));
}

PROGRAM(probe_leaves_error) {
    if (cudaSetDevice(63) != cudaSuccess && fixed)
        cudaGetLastError();
    scale<<<1, 256>>>(device(256), 256);
    MUST(cudaGetLastError());
}

PROGRAM(copy_ignored) {
    std::vector<float> values(256);
    float *buffer = device(256);
    cudaMemcpy(buffer, values.data(), 1024, fixed ? cudaMemcpyHostToDevice : (cudaMemcpyKind)9);
    scale<<<1, 256>>>(buffer, 256);
}

PROGRAM(one_launch_of_many) {
    float *values = device(2048);
    for (int count : {256, fixed ? 1024 : 2048, 512})
        scale<<<1, count>>>(values, count);
}

PROGRAM(timing_disabled_events) {
    cudaEvent_t event;
    float milliseconds;
    MUST(cudaEventCreateWithFlags(&event, fixed ? cudaEventDefault : cudaEventDisableTiming));
    MUST(cudaEventRecord(event));
    MUST(cudaEventSynchronize(event));
    MUST(cudaEventElapsedTime(&milliseconds, event, event));
}

PROGRAM(rank_past_last_gpu) {
    int count;
    MUST(cudaGetDeviceCount(&count));
    MUST(cudaSetDevice(fixed ? count - 1 : count));
}

PROGRAM(kernel_never_ends) {
    int *flag = device_int(fixed);
    spin<<<1, 1>>>(flag);
    alarm(2);
}

// Code

static void load_ptx(const char *version, const char *target, const char *name) {
    std::string text = std::string(".version ") + version + "\n.target " + target +
                       "\n.address_size 64\n.visible .entry _Z4idlev() { ret; }\n";
    CUmodule module;
    CUfunction function;
    device(1);
    MUST(cuModuleLoadData(&module, text.c_str()));
    MUST(cuModuleGetFunction(&function, module, name));
}

PROGRAM(ptx_newer_than_driver) {
    load_ptx(fixed ? "7.0" : "9.9", "sm_75", "_Z4idlev");
}

PROGRAM(ptx_for_later_gpu) {
    load_ptx("8.7", fixed ? "sm_75" : "sm_120", "_Z4idlev");
}

PROGRAM(name_not_mangled) {
    load_ptx("7.0", "sm_75", fixed ? "_Z4idlev" : "idle");
}

PROGRAM(launch) {
    scale<<<1, 256>>>(device(256), 256);
    MUST(cudaGetLastError());
}

PROGRAM(tf32_math_mode) {
    cublasHandle_t handle = blas();
    MUST(cublasSetMathMode(handle, fixed ? CUBLAS_DEFAULT_MATH : CUBLAS_TF32_TENSOR_OP_MATH));
    MUST(multiply(handle, device(4096)));
}

// Memory

PROGRAM(address_limit) {
    rlim_t bytes = (rlim_t)(fixed ? 1 << 20 : 6) << 30;
    rlimit limit = {bytes, bytes};
    setrlimit(RLIMIT_AS, &limit);
    device(256);
}

PROGRAM(too_much_pinned) {
    void *pinned;
    MUST(cudaMallocHost(&pinned, fixed ? 1 << 20 : (size_t)1 << 45));
}

PROGRAM(larger_than_free) {
    size_t free, total;
    MUST(cudaMemGetInfo(&free, &total));
    device<char>(free / 4 * 3);
    device<char>(fixed ? free / 8 : free / 2);
}

PROGRAM(buffer_every_step) {
    size_t free, total;
    MUST(cudaMemGetInfo(&free, &total));
    for (int step = 0; step < 50; step++) {
        float *values = device(total / 40 / sizeof(float));
        scale<<<1, 256>>>(values, 256);
        if (fixed)
            MUST(cudaFree(values));
    }
}

PROGRAM(fft_plan_on_full_card) {
    cufftHandle plan;
    take_all_memory(fixed ? 1 << 30 : 0);
    MUST(cufftPlan2d(&plan, 1000, 1000, CUFFT_C2C));
}

PROGRAM(activation_on_full_card) {
    setenv("CUDA_MODULE_LOADING", "EAGER", 1); // as before CUDA 12.2
    cudnnHandle_t handle = dnn();
    cudnnActivationDescriptor_t relu;
    cudnnTensorDescriptor_t shape = tensor(32, 64, 6, 7);
    float *values = device(32 * 64 * 6 * 7);
    MUST(cudnnCreateActivationDescriptor(&relu));
    MUST(cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN, 0));
    take_all_memory(fixed ? 1 << 30 : 0);
    MUST(cudnnActivationForward(handle, relu, &one, shape, values, &zero, shape, values));
}

PROGRAM(neighbour_holds_card) {
    int ready[2], done[2];
    char byte;
    MUST(pipe(ready) || pipe(done));
    if (fork() == 0) {
        close(done[1]);
        take_all_memory((size_t)(fixed ? 8 : 2) << 30);
        exit(write(ready[1], "", 1) != 1 || read(done[0], &byte, 1) != 0);
    }
    MUST(read(ready[0], &byte, 1) != 1);
    void *buffer;
    cudaError_t status = cudaMalloc(&buffer, (size_t)4 << 30);
    close(done[1]);
    wait(nullptr);
    MUST(status);
}

int main(int argc, char **argv) {
    fixed = argc > 2;
    programs.at(argv[1])();
    MUST(cudaDeviceSynchronize());
}
