/* The last rank goes to MPI_Finalize without making the call that the argument names, "create" or
 * "barrier", and destroys nothing. The others print their error. */
#include <stdio.h>
#include <string.h>
#include <tutti_mpi.h>

int main(int argc, char **argv)
{
    tutti_status status = TUTTI_OK;
    tutti_comm *comm = NULL;
    int rank, size;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    bool takes_part = rank < size - 1;

    if (takes_part || strcmp(argv[argc - 1], "create") != 0)
        status = tutti_comm_from_mpi(MPI_COMM_WORLD, NULL, &comm);
    if (takes_part && status == TUTTI_OK)
        status = tutti_barrier(comm, TUTTI_NO_STREAM, NULL);
    if (status != TUTTI_OK)
        printf("%s: %s\n", tutti_status_name(status), tutti_last_error());
    fflush(stdout);
    return MPI_Finalize();
}
