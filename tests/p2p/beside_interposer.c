/* A program that uses the C API between MPI's collectives. Its ranks alternate between two nodes.
 */
#include "../pmpi/program.h"
#include "tutti_mpi.h"

static void count_with_mpi(int color, int expected)
{
    MPI_Comm comm;
    int sum = 1;

    MPI_Comm_split(MPI_COMM_WORLD, color, 0, &comm);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == expected);
    MPI_Comm_free(&comm);
}

static void count_across_and_in_nodes(void)
{
    count_with_mpi(0, size);
    count_with_mpi(rank % 2, size / 2);
}

SCENARIO(c_api_between_mpi_calls)
{
    tutti_comm *comm = NULL;
    int sum = 1;

    count_across_and_in_nodes();
    CHECK(tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm) == TUTTI_OK);
    CHECK(tutti_allreduce(TUTTI_IN_PLACE, &sum, 1, TUTTI_INT32, TUTTI_SUM, comm, TUTTI_NO_STREAM,
                          NULL) == TUTTI_OK);
    CHECK(sum == size);
    count_across_and_in_nodes();
    CHECK(tutti_comm_destroy(comm) == TUTTI_OK);
}
