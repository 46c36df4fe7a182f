/* A thread with a small stack is the first to talk to most of the other nodes. */
#include "../pmpi/program.h"

#include <stdlib.h>
#include <unistd.h>

static void *exchange(void *unused)
{
    enum { LARGEST = 4 << 20 };
    char *sent = allocate((size_t)size, LARGEST), *received = allocate((size_t)size, LARGEST);

    for (int block = LARGEST / 256; block <= LARGEST; block *= 16) {
        for (int peer = 0; peer < size; peer++)
            sent[(size_t)peer * (size_t)block] = (char)(rank + 1);
        MPI_Alltoall(sent, block, MPI_BYTE, received, block, MPI_BYTE, MPI_COMM_WORLD);
        for (int peer = 0; peer < size; peer++)
            CHECK(received[(size_t)peer * (size_t)block] == peer + 1);
    }
    free(sent), free(received);
    return unused;
}

SCENARIO_AT(connect_on_a_small_stack, MPI_THREAD_SERIALIZED)
{
    long least = sysconf(_SC_THREAD_STACK_MIN);

    run_on_stack_of(least > 16384 ? (size_t)least : 16384, exchange, NULL);
}
