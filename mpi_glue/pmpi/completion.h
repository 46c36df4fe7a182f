/* Wrappers of the calls that start, complete and free requests. MPI does the real work on the
 * program's array, in which generalized requests replace Tutti's for that time. */
#ifndef TUTTI_PMPI_COMPLETION_H
#define TUTTI_PMPI_COMPLETION_H

#include "watched_table.h"

#include <stdbool.h>

/* complete_wait() and its like have the arguments of MPI's calls. watched.c has their wrappers. */
#define AS_TYPE(type, name) , type
#define DECLARE(NAME, Name, name, RECORD, SHAPE, PARAMETERS)                                       \
    int complete_##name(LISTED(PARAMETERS(AS_TYPE)));
COMPLETION_CALLS(DECLARE)
START_CALLS(DECLARE)
#undef DECLARE
#undef AS_TYPE

/* Whether a call that starts, completes or frees requests may reach MPI without passing Tutti. */
bool completion_is_preempted(void);

#endif
