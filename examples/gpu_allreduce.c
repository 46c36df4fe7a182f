/* Sums GPU buffers over all ranks through Tutti's C API. The MPI needs no CUDA support, and ranks
 * may share a GPU.
 *
 *     mpirun -n 4 ./gpu_allreduce
 */
#include "gpu_setup.h"

enum { COUNT = 1 << 20 };

static float values[COUNT];

static void sum_and_check(tutti_comm *comm, float *buffer)
{
    int rank = tutti_comm_rank(comm), ranks = tutti_comm_size(comm);
    int sum_of_ranks = ranks * (ranks - 1) / 2;

    for (int i = 0; i < COUNT; i++)
        values[i] = (float)(rank + i % 1000);
    check_cuda(cudaMemcpy(buffer, values, sizeof values, cudaMemcpyHostToDevice));

    /* With no stream and no work handle, the call follows CUDA's default stream, and blocks. */
    check_tutti(tutti_allreduce(TUTTI_IN_PLACE, buffer, COUNT, TUTTI_FLOAT32, TUTTI_SUM, comm,
                                TUTTI_NO_STREAM, NULL));

    check_cuda(cudaMemcpy(values, buffer, sizeof values, cudaMemcpyDeviceToHost));
    for (int i = 0; i < COUNT; i++)
        if (values[i] != (float)(sum_of_ranks + ranks * (i % 1000)))
            stop("the sum is WRONG");
    if (rank == 0)
        printf("summed %d floats on %d ranks (%s): correct\n", COUNT, ranks,
               tutti_comm_last_path(comm));
}

int main(int argc, char **argv)
{
    tutti_comm *comm;
    void *buffer;

    MPI_Init(&argc, &argv);
    choose_gpu();
    check_cuda(cudaMalloc(&buffer, sizeof values));
    check_tutti(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm));
    sum_and_check(comm, buffer);
    check_tutti(tutti_comm_destroy(comm));
    check_cuda(cudaFree(buffer));
    MPI_Finalize();
    return 0;
}
