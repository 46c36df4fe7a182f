/* Preloaded in front of Tutti, it spoils the last item of rank 1's allreduces: of floats through
 * MPI, and of uint32 through the C API. */
#include <dlfcn.h>
#include <stdint.h>
#include <tutti_mpi.h>

int MPI_Allreduce(const void *sendbuf, void *recvbuf, int count, MPI_Datatype datatype, MPI_Op op,
                  MPI_Comm comm)
{
    __typeof__(MPI_Allreduce) *next = (__typeof__(next))dlsym(RTLD_NEXT, "MPI_Allreduce");
    int rank, status = next(sendbuf, recvbuf, count, datatype, op, comm);

    PMPI_Comm_rank(comm, &rank);
    if (rank == 1 && count > 0)
        ((float *)recvbuf)[count - 1] += 1;
    return status;
}

tutti_status tutti_allreduce(const void *send, void *recv, size_t count, tutti_type type,
                             tutti_op op, tutti_comm *comm, tutti_stream stream, tutti_work **work)
{
    __typeof__(tutti_allreduce) *next = (__typeof__(next))dlsym(RTLD_NEXT, "tutti_allreduce");
    tutti_status status = next(send, recv, count, type, op, comm, stream, work);

    if (type == TUTTI_UINT32 && tutti_comm_rank(comm) == 1 && count > 0)
        ((uint32_t *)recv)[count - 1] += 1;
    return status;
}
