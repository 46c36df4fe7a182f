/* Wrappers of the calls that start, complete and free requests. MPI does the real work on the
 * program's array, in which generalized requests replace Tutti's for that time. */
#ifndef TUTTI_PMPI_COMPLETION_H
#define TUTTI_PMPI_COMPLETION_H

#include <stdbool.h>

/* Whether a call that starts, completes or frees requests may reach MPI without passing Tutti. */
bool completion_is_preempted(void);

#endif
