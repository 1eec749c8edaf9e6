// Makes many cheap library calls, and prints the nanoseconds that each took.
// usage: calls CALLS THREADS

#include <cudnn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MAX_THREADS = 64 };

static long count;

static double thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *call_many(void *took) {
    cudnnTensorDescriptor_t tensor;
    cudnnCreateTensorDescriptor(&tensor);
    double start = thread_ns();
    for (long i = 0; i < count; i++)
        cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + (int)(i % 64),
                                   128, 6, 7);
    *(double *)took = (thread_ns() - start) / (double)count;
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[MAX_THREADS];
    double took[MAX_THREADS];
    double sum = 0;
    long thread_count = argc == 3 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS)
        return 2;
    count = strtol(argv[1], NULL, 10) / thread_count;
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, call_many, &took[i]);
    for (long i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        sum += took[i];
    }
    printf("%.1f\n", sum / (double)thread_count);
    return 0;
}
