// The product of a 300x20 and a 20x300 matrix does not fit in a buffer the size of either.

#include <cublas_v2.h>

int main() {
    const float one = 1, zero = 0;
    float *a, *b, *c;
    cublasHandle_t handle;
    cublasCreate(&handle);
    cudaMalloc(&a, 300 * 20 * sizeof(float));
    cudaMalloc(&b, 20 * 300 * sizeof(float));
    cudaMalloc(&c, 300 * 20 * sizeof(float));
    cublasSgemm(handle, CUBLAS_OP_N, CUBLAS_OP_N, 300, 300, 20, &one, a, 300, b, 20, &zero, c, 300);
    return cudaDeviceSynchronize() != cudaSuccess;
}
