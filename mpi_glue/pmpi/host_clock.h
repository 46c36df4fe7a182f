/* Converts this host's clock to world rank 0's, so that the report can compare times. */
#ifndef TUTTI_PMPI_HOST_CLOCK_H
#define TUTTI_PMPI_HOST_CLOCK_H

#include <mpi.h>

/* Collective over a communicator with the world's ranks. It is called at the start and at the end,
 * and the offset between the clocks is taken to change evenly from one to the other. */
void host_clock_measure(MPI_Comm comm);

double host_clock_common(double time);

/* The most seconds by which two converted times may be out of order. */
double host_clock_error(void);

#endif
