/* Finds the network interfaces that MPI has been told to use for TCP, and what memory it takes. */
#ifndef TUTTI_MPI_GLUE_INTERFACES_H
#define TUTTI_MPI_GLUE_INTERFACES_H

#include <stdbool.h>

/* Each returns a list of names and subnets, or NULL. */
const char *mpi_included_interfaces(void);
const char *mpi_excluded_interfaces(void);

/* Returns false unless MPI says that it does. */
bool mpi_takes_gpu_buffers(void);

#endif
