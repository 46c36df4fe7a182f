/* Only the wrappers complete Tutti's requests, so a PMPI_Wait on one never returns. MPI's own hooks
 * for polling let the monitor see such a wait, as a loop of tests. */
#ifndef TUTTI_PMPI_UNSEEN_WAITS_H
#define TUTTI_PMPI_UNSEEN_WAITS_H

#include <mpi.h>

/* Works like MPI_Grequest_start. */
int watched_grequest_start(MPI_Grequest_query_function *query, MPI_Grequest_free_function *release,
                           MPI_Grequest_cancel_function *cancel, void *context,
                           MPI_Request *request);

#endif
