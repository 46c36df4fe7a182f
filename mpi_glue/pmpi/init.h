/* Starts the interposer in MPI_Init, and stops it as MPI_Finalize begins. */
#ifndef TUTTI_PMPI_INIT_H
#define TUTTI_PMPI_INIT_H

/* Collective over MPI_COMM_WORLD. Starts the interposer if another tool kept MPI_Init from it. */
void interposer_start_late(void);

#endif
