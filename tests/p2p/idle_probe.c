/* Preloaded, it makes MPI's probe like that of Open MPI's `pml cm` over PSM2, which does not run
 * MPI's progress engine. */
#include <mpi.h>

int PMPI_Iprobe(int source, int tag, MPI_Comm comm, int *flag, MPI_Status *status)
{
    (void)source, (void)tag, (void)comm, (void)status;
    *flag = 0;
    return MPI_SUCCESS;
}
