// Makes many cheap library calls, and prints the nanoseconds that each took, then the program's
// peak KiB and CPU seconds.
// usage: calls CALLS THREADS [THE ONE THAT FAILS [MICROSECONDS OF PAUSE A THOUSAND CALLS]]

#include <cudnn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_THREADS = 64 };

static long count, failing = -1, pause_us;

static double thread_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void *call_many(void *took) {
    cudnnTensorDescriptor_t tensor;
    cudnnCreateTensorDescriptor(&tensor);
    double start = thread_ns();
    for (long i = 0; i < count; i++) {
        cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1 + (int)(i % 64),
                                   i == failing ? -1 : 128, 6, 7);
        if (pause_us && i % 1000 == 0)
            usleep((useconds_t)pause_us);
    }
    *(double *)took = (thread_ns() - start) / (double)count;
    return NULL;
}

// getrusage would count what the process was before its exec.
static long peak_kib(void) {
    char line[256];
    long kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", strlen("VmHWM:")) == 0)
            kib = strtol(line + strlen("VmHWM:"), NULL, 10);
    fclose(status);
    return kib;
}

int main(int argc, char **argv) {
    pthread_t threads[MAX_THREADS];
    double took[MAX_THREADS];
    double sum = 0;
    long thread_count = argc >= 3 ? strtol(argv[2], NULL, 10) : 0;
    if (thread_count < 1 || thread_count > MAX_THREADS)
        return 2;
    if (argc > 3)
        failing = strtol(argv[3], NULL, 10);
    if (argc > 4)
        pause_us = strtol(argv[4], NULL, 10);
    count = strtol(argv[1], NULL, 10) / thread_count;
    for (long i = 0; i < thread_count; i++)
        pthread_create(&threads[i], NULL, call_many, &took[i]);
    for (long i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        sum += took[i];
    }
    printf("%.1f %ld %f\n", sum / (double)thread_count, peak_kib(),
           (double)clock() / CLOCKS_PER_SEC);
    return 0;
}
