/* Records which MPI function a call of the runtime serves, so that messages use MPI's names. */
#ifndef TUTTI_PMPI_CALLER_H
#define TUTTI_PMPI_CALLER_H

#include "table.h"
#include "tutti_private.h"

/* INIT_CALLER is the first of a range that has one value for each row. */
enum caller {
    BLOCKING_CALLER = 1,
    NONBLOCKING_CALLER,
    START_CALLER,
    DUP_CALLER,
    IDUP_CALLER,
    INIT_CALLER
};

/* Evaluates a call on an MPI communicator's `comm` that is not one of the blocking collectives. */
#define AS_CALLER(comm, caller, expression)                                                        \
    (__extension__({                                                                               \
        tutti_private_set_caller(comm, caller);                                                    \
        tutti_status answer = (expression);                                                        \
        tutti_private_set_caller(comm, BLOCKING_CALLER);                                           \
        answer;                                                                                    \
    }))

tutti_private_naming caller_name;

/* Returns a name such as "MPI_Ibcast". */
const char *function_name(enum table_row row, enum form form);

#endif
