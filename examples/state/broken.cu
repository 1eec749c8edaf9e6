// Counting the devices initialises CUDA, which the forked worker then cannot use.

#include <sys/wait.h>
#include <unistd.h>

int main() {
    int count, status;
    cudaGetDeviceCount(&count);
    if (fork() == 0)
        _exit(cudaFree(nullptr) != cudaSuccess);
    wait(&status);
    return WEXITSTATUS(status);
}
