/* Finds the network interfaces that MPI has been told to use for TCP. */
#ifndef TUTTI_MPI_GLUE_INTERFACES_H
#define TUTTI_MPI_GLUE_INTERFACES_H

/* Each returns a list of names and subnets, or NULL. */
const char *mpi_included_interfaces(void);
const char *mpi_excluded_interfaces(void);

#endif
