/* Supports ULFM, MPI's extension for fault tolerance, which `mpirun --with-ft ulfm` turns on in
 * Open MPI 5. A collective ends when MPI finds its communicator revoked or one of its ranks dead,
 * and its error has the class that MPI's own would have. */
#ifndef TUTTI_PMPI_ULFM_H
#define TUTTI_PMPI_ULFM_H

#include "tutti.h"

#include <mpi.h>

/* Whether the job has it. The other functions are only for such a job. */
bool ulfm_start(void);

/* Returns MPIX_ERR_REVOKED, MPIX_ERR_PROC_FAILED or MPI_SUCCESS, by what MPI knows so far. */
int ulfm_state(MPI_Comm handle);

/* Returns the same for a collective that failed with `status`, after MPI has learnt why. */
int ulfm_cause(MPI_Comm handle, tutti_status status);

/* Sets Tutti up on a new communicator, whose ranks may die meanwhile. It is then revoked, which
 * releases the ranks that are still in the set-up. */
tutti_status ulfm_comm_from_mpi(MPI_Comm handle, tutti_comm **comm);

/* Makes a communicator of the living ranks of MPI_COMM_WORLD, and is collective over them. */
void ulfm_survivors(MPI_Comm *survivors);

#endif
