/* A thread with a small stack is the first to talk to most of the other nodes. */
#include "../pmpi/program.h"

#include <pthread.h>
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

/* The guard is wide, so that no large frame steps over it. */
SCENARIO_AT(connect_on_a_small_stack, MPI_THREAD_SERIALIZED)
{
    long least = sysconf(_SC_THREAD_STACK_MIN);
    pthread_attr_t attributes;
    pthread_t thread;

    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, least > 16384 ? (size_t)least : 16384) == 0);
    CHECK(pthread_attr_setguardsize(&attributes, 1 << 20) == 0);
    CHECK(pthread_create(&thread, &attributes, exchange, NULL) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}
