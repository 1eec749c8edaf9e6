// A job whose ranks make the same collectives, but for one of the last rank's. With -DLIBRARY, a
// stand-in for NCCL and the driver that does nothing.
// usage: collectives RANKS OPERATIONS

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct unique_id {
    char bytes[128];
};

int ncclCommInitRank(void **communicator, int size, struct unique_id id, int rank);
int ncclAllReduce(const void *in, void *out, size_t count, int type, int operation,
                  void *communicator, void *stream);

int cuMemAlloc_v2(void **address, size_t size);

#ifdef LIBRARY
int cuMemAlloc_v2(void **address, size_t size) {
    *address = malloc(size);
    return 0;
}

int ncclCommInitRank(void **communicator, int size, struct unique_id id, int rank) {
    (void)size, (void)id, (void)rank;
    *communicator = communicator;
    return 0;
}

int ncclAllReduce(const void *in, void *out, size_t count, int type, int operation,
                  void *communicator, void *stream) {
    (void)in, (void)out, (void)count, (void)type, (void)operation, (void)communicator, (void)stream;
    return 0;
}
#else
int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    int size = (int)strtol(argv[1], NULL, 10);
    size_t operations = strtoul(argv[2], NULL, 10);
    for (int rank = 0; rank < size; rank++) {
        void *world;
        void *buffer;
        if (fork() && wait(NULL))
            continue;
        ncclCommInitRank(&world, size, (struct unique_id){"world"}, rank);
        cuMemAlloc_v2(&buffer, 4096);
        for (size_t i = 0; i < operations; i++)
            ncclAllReduce(buffer, buffer, 64 + i % 50 + (rank == size - 1 && i == operations / 2),
                          7, 0, world, NULL);
        break;
    }
    return 0;
}
#endif
