/* Reports a failure to the program: first on stderr, and then through MPI's error handler. */
#ifndef TUTTI_PMPI_FAILURE_H
#define TUTTI_PMPI_FAILURE_H

#include "tutti.h"

#include <mpi.h>

/* Prints "tutti: " and the message, in one write. */
__attribute__((cold, format(printf, 1, 2))) void print_error(const char *format, ...);

/* Likewise for a text of any length. It takes no lock, so a stuck program cannot hold it up. */
__attribute__((cold)) void print_long_error(const char *text);

/* Prints the runtime's last error, and returns the MPI error class that fits `status` on `comm`. */
__attribute__((cold)) int print_failure(MPI_Comm comm, tutti_status status);

/* Likewise for the earlier call that has that number in the communicator's group. */
__attribute__((cold)) int print_failure_in(MPI_Comm comm, unsigned sequence, tutti_status status);

/* Calls the communicator's error handler, and returns `error_class` if the handler returns. */
__attribute__((cold)) int raise_error(MPI_Comm comm, int error_class);

/* Returns the class. If that is for a failure rather than a bad argument, it aborts `comm`, which
 * may be NULL, since the other ranks would wait for this one for ever. */
int abort_on_failure(tutti_comm *comm, int error_class);

/* Prints that there was no memory for `what`, and returns MPI_ERR_NO_MEM. */
__attribute__((cold)) int out_of_memory(const char *what);

#endif
