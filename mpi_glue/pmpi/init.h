/* Starts the interposer in MPI_Init or at a session's first communicator, and stops it once
 * MPI_Finalize has begun and no session is open. */
#ifndef TUTTI_PMPI_INIT_H
#define TUTTI_PMPI_INIT_H

#include <mpi.h>

/* Collective over MPI_COMM_WORLD. Starts the interposer if another tool kept MPI_Init from it. */
void interposer_start_late(void);

/* Collective over `comm`, which was made from a group. Starts the interposer unless it is running,
 * and records `comm`. Returns an MPI error class, which has been printed but not raised. */
int interposer_join(MPI_Comm comm);

/* Releases all that the interposer holds, if it is running. */
void interposer_stop(void);

#endif
