/* Broadcasts NCCL's ID with MPI, and then mixes the calls of both. NCCL's outlast MPI_Finalize. */
#include "../../nccl/abi.h"
#include "../device/test_memory.h"

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 50000 };

static void require(bool claim, const char *what)
{
    if (claim)
        return;
    fprintf(stderr, "error in %s; %s\n", what, ncclGetLastError(NULL));
    exit(1);
}

static void sum_on_gpu(nccl_comm *comm, void *stream, uint32_t *words, uint32_t size)
{
    test_stream_fill(stream, (struct test_words){words, COUNT, 1, 3}, 0);
    require(ncclAllReduce(words, words, COUNT, NCCL_UINT32, NCCL_SUM, comm, stream) == NCCL_OK,
            "ncclAllReduce");
    test_stream_check(stream, (struct test_words){words, COUNT, size, 3 * size});
}

int main(int argc, char **argv)
{
    tutti_unique_id id;
    nccl_comm *comm = NULL;
    int rank = 0, size = 0, sum = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    require(test_memory_device_count() > 0, "the search for a GPU");
    test_memory_select(rank % test_memory_device_count());
    void *stream = test_stream_create();
    uint32_t *words = test_memory_allocate(TEST_MEMORY_DEVICE, COUNT * sizeof *words);

    require(rank > 0 || ncclGetUniqueId(&id) == NCCL_OK, "ncclGetUniqueId");
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    require(ncclCommInitRank(&comm, size, id, rank) == NCCL_OK, "ncclCommInitRank");
    for (int step = 0; step < 3; step++) {
        sum_on_gpu(comm, stream, words, (uint32_t)size);
        MPI_Allreduce(&step, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        require(sum == step * size, "MPI_Allreduce");
    }
    test_stream_synchronize(stream);
    MPI_Finalize();

    sum_on_gpu(comm, stream, words, (uint32_t)size);
    test_stream_synchronize(stream);
    require(ncclCommFinalize(comm) == NCCL_OK && test_stream_take_mismatches() == 0, "the sums");
    ncclCommDestroy(comm);
    if (rank == 0)
        puts("passed: NCCL beside MPI");
    return 0;
}
