#include "interposer.h"

#include "base/basics.h"
#include "ulfm.h"

#include <limits.h>

struct interposer interposer;
_Thread_local struct thread_state this_thread;

bool mpi_is_up(void)
{
    int initialized, finalized;

    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    return initialized && !finalized;
}

void abort_if_mpi_failed(MPI_Comm handle, tutti_comm *tutti)
{
    if (unlikely(interposer.fault_tolerant) && tutti && ulfm_state(handle) != MPI_SUCCESS)
        tutti_comm_abort(tutti);
}

void share_first_text(char *text, int capacity, MPI_Comm comm)
{
    int first = INT_MAX;

    if (*text)
        PMPI_Comm_rank(comm, &first);
    PMPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm);
    if (first != INT_MAX)
        PMPI_Bcast(text, capacity, MPI_CHAR, first, comm);
}
