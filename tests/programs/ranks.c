// One rank of a job, and with -DLIBRARY the stand-in for NCCL that it calls. The ranks count their
// collectives in a shared file, and one returns when every rank has begun it.
// usage: ranks SIZE RANK_THAT_GOES_WRONG skips|fails|none

#include "fake_driver.h"

#include <fcntl.h>
#include <stdbool.h>
#include <sys/mman.h>

struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(void **communicator, int size, struct unique_id id, int rank);
int ncclAllReduce(const void *in, void *out, size_t count, int type, int operation,
                  void *communicator, void *stream);

#ifdef LIBRARY
static volatile int *begun;
static int size_of_job, own_rank;

int ncclCommInitRank(void **communicator, int size, struct unique_id id, int rank) {
    int file = open(id.bytes, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, 4096) != 0)
        return 2;
    *communicator = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    begun = *communicator;
    size_of_job = size;
    own_rank = rank;
    return 0;
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int operation,
                  void *communicator, void *stream) {
    (void)in, (void)out, (void)count, (void)type, (void)operation, (void)communicator, (void)stream;
    begun[own_rank]++;
    for (int rank = 0; rank < size_of_job; rank++)
        while (begun[rank] < begun[own_rank])
            usleep(20000);
    return 0;
}
#else
static int number(const char *text) {
    return (int)strtol(text, NULL, 10);
}

int main(int argc, char **argv) {
    const char *rank = getenv("OMPI_COMM_WORLD_RANK");
    rank = rank ? rank : getenv("SLURM_PROCID");
    if (argc != 4 || !rank)
        return 2;
    void *communicator;
    uint64_t address;
    cuInit(0);
    cuMemAlloc_v2(&address, 4096);
    ncclCommInitRank(&communicator, number(argv[1]), (struct unique_id){"counts"}, number(rank));
    for (int step = 0; step < 5; step++) {
        bool goes_wrong = step == 3 && strcmp(rank, argv[2]) == 0;
        if (goes_wrong && strcmp(argv[3], "skips") == 0)
            pause();
        if (goes_wrong && strcmp(argv[3], "fails") == 0 && cuMemAlloc_v2(&address, 1UL << 50))
            return 1;
        ncclAllReduce((void *)address, (void *)address, 16, 7, 0, communicator, NULL);
    }
    return 0;
}
#endif
