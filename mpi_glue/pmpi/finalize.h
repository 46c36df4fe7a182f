/* Lets the monitor watch MPI_Finalize. The interposer's attribute callback calls both. */
#ifndef TUTTI_PMPI_FINALIZE_H
#define TUTTI_PMPI_FINALIZE_H

/* The rank counts as being in MPI_Finalize from here on. The program's own callbacks have run by
 * now, and until then it could still send. */
void finalize_begin(void);

/* Stops the monitor if no wrapper will see MPI_Finalize return. */
void finalize_end_callbacks(void);

#endif
