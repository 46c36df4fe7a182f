/* How the interposer tells a program of a failure: in words on stderr, and then in MPI's way. */
#ifndef TUTTI_PMPI_FAILURE_H
#define TUTTI_PMPI_FAILURE_H

#include "tutti.h"

#include <mpi.h>

/* Prints "tutti: " and the message, in one write. */
__attribute__((cold, format(printf, 1, 2))) void complain(const char *format, ...);

/* The runtime's last error on this thread, without "tutti: ". */
const char *runtime_error(void);

/* Prints the runtime's last error, and returns the MPI error class that fits `status` on `comm`. */
__attribute__((cold)) int explain(MPI_Comm comm, tutti_status status);

/* Calls the communicator's error handler, and returns `error_class` if the handler returns. */
__attribute__((cold)) int raise_error(MPI_Comm comm, int error_class);

/* Returns the class. If that tells of a failure rather than of a bad argument, it aborts `comm`,
 * which may be NULL, since the other ranks would wait for this one for ever. */
int spread(tutti_comm *comm, int error_class);

/* Says that there was no memory for `what`, and returns MPI_ERR_NO_MEM. */
__attribute__((cold)) int out_of_memory(const char *what);

#endif
