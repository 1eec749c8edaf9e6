// A kernel reads far outside its buffer, and cuBLAS gets the blame.

#include <cublas_v2.h>
#include <unistd.h>

__global__ void read_row(float *matrix, long row) {
    matrix[threadIdx.x] = matrix[row * 32 + threadIdx.x];
}

int main() {
    float *matrix;
    cublasHandle_t handle;
    cudaMalloc(&matrix, 32 * 32 * sizeof(float));
    read_row<<<1, 32>>>(matrix, 1L << 31);
    sleep(1);
    return cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS;
}
