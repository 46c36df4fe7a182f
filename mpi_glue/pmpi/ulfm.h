/* MPI's extension for fault tolerance, ULFM, which `mpirun --with-ft ulfm` turns on in Open MPI 5.
 * A collective ends when MPI finds its communicator revoked or one of its ranks dead, and its error
 * has the class that MPI's own would have. */
#ifndef TUTTI_PMPI_ULFM_H
#define TUTTI_PMPI_ULFM_H

#include "tutti.h"

#include <mpi.h>

/* Whether the job has it. The other functions are only for such a job. */
bool ulfm_start(void);

/* MPIX_ERR_REVOKED or MPIX_ERR_PROC_FAILED, by what MPI knows so far; or MPI_SUCCESS. */
int ulfm_state(MPI_Comm handle);

/* The same, for a collective that has failed with `status`. MPI may need a moment to learn why. */
int ulfm_cause(MPI_Comm handle, tutti_status status);

/* Sets Tutti up on a new communicator, whose ranks may die meanwhile. It is then revoked, which
 * releases the ranks that are still in the set-up. */
tutti_status ulfm_comm_from_mpi(MPI_Comm handle, tutti_comm **comm);

/* Collective over the ranks of MPI_COMM_WORLD that are alive. */
void ulfm_survivors(MPI_Comm *survivors);

#endif
