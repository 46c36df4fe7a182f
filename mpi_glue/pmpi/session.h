/* Follows the program's sessions. While any is open, the interposer has one of its own, which
 * stands in for MPI_COMM_SELF and MPI_COMM_WORLD where MPI_Init has not made them. */
#ifndef TUTTI_PMPI_SESSION_H
#define TUTTI_PMPI_SESSION_H

#include <mpi.h>
#include <stdbool.h>

/* Returns a communicator of this process alone, or MPI_COMM_NULL if no session is open. */
MPI_Comm session_self(void);

/* If a session is open, makes the runtime live until the last one ends. */
void session_attach_runtime(void);

/* Whether all ranks of `comm` were started together, and the interposer has seen MPI start. A
 * process that was spawned or connected may not run under Tutti, and would not join a set-up. */
bool is_within_world(MPI_Comm comm);

/* Whether `comm` has one rank, and its session knows of others. MPICH may not have started its
 * network for such a communicator, and 4.0 then crashes in any call that advances messages. */
bool is_alone_in_larger_world(MPI_Comm comm);

#endif
