/* The periodic 3-D grid of all ranks, on which the neighbourhood collectives are timed. */
#ifndef TUTTI_BENCH_GRID_H
#define TUTTI_BENCH_GRID_H

#include <mpi.h>

enum { GRID_DIMENSIONS = 3, GRID_NEIGHBORS = 2 * GRID_DIMENSIONS };

/* The first call is collective, and makes the grid. */
MPI_Comm grid_comm(void);

/* The rank that block `block` comes from. */
int grid_neighbor(int block);

void grid_free(void);

#endif
