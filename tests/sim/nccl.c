// A collective ends when every rank has begun it. The ranks count in a file that they share.

#include "tests/sim/sim.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MAX_RANKS = 64 };

struct unique_id {
    char name[128];
};

struct communicator {
    int size, rank;
    uint64_t queued, *begun;
};

int sim_ncclCommInitRank(struct communicator **made, int size, struct unique_id id, int rank) {
    size_t bytes = MAX_RANKS * sizeof(uint64_t);
    int file = open(id.name, O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, (off_t)bytes) != 0)
        abort();
    *made = malloc(sizeof **made);
    **made = (struct communicator){size, rank, 0,
                                   mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)};
    close(file);
    return 0;
}

static bool have_all_begun(struct operation *operation, struct gpu *gpu) {
    (void)gpu;
    const struct communicator *communicator = operation->subject;
    __atomic_store_n(&communicator->begun[communicator->rank], operation->value, __ATOMIC_SEQ_CST);
    for (int rank = 0; rank < communicator->size; rank++)
        if (__atomic_load_n(&communicator->begun[rank], __ATOMIC_SEQ_CST) < operation->value)
            return false;
    return true;
}

int sim_ncclAllReduce(const void *from, void *to, size_t count, int type, int reduction,
                      struct communicator *communicator, void *stream) {
    (void)from, (void)to, (void)count, (void)type, (void)reduction;
    return enqueue(stream, (struct operation){have_all_begun, communicator,
                                              .value = ++communicator->queued}) != 0;
}
