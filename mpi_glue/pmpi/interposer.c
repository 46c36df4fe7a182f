#include "interposer.h"

#include "base/basics.h"
#include "tutti_private.h"
#include "ulfm.h"
#include "watch/group.h"

#include <limits.h>
#include <stdlib.h>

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

    char *expiry = tutti ? group_take_expiry((uintptr_t)handle) : NULL;
    if (unlikely(expiry)) {
        tutti_private_time_out(tutti, expiry);
        free(expiry);
    }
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

void reduce_list(const void *items, const int *count, void *received, int capacity, size_t bytes,
                 void (*merge)(int count), MPI_Comm comm)
{
    int bit = 1, rank, size, arrived;
    MPI_Status status;

    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    for (; bit < size && !(rank & bit); bit *= 2) {
        if (rank + bit >= size)
            continue;
        PMPI_Recv(received, capacity * (int)bytes, MPI_BYTE, rank + bit, 0, comm, &status);
        PMPI_Get_count(&status, MPI_BYTE, &arrived);
        merge(arrived / (int)bytes);
    }
    if (rank != 0)
        PMPI_Send(items, *count * (int)bytes, MPI_BYTE, rank - bit, 0, comm);
}
