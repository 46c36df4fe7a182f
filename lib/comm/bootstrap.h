/* How ranks that Tutti has not met yet reach one another. mpi_glue fills this in. */
#ifndef TUTTI_COMM_BOOTSTRAP_H
#define TUTTI_COMM_BOOTSTRAP_H

#include "tutti.h"

/* Used only while comm_from_bootstrap() runs, except for `progress`, which is kept. */
struct bootstrap {
    int rank, size;
    int job_rank; /* in the whole job: TUTTI_NODE_MAP and its like go by this */
    /* The interfaces that the launcher was told to use, or else to avoid, as lists of names and
     * subnets. Either may be NULL. */
    const char *included_interfaces, *excluded_interfaces;
    void *context;
    /* Blocks until `all` holds every rank's `bytes`, in rank order. */
    tutti_status (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    /* Likewise, until all have rank 0's `data`. Only setting a world up needs it. */
    tutti_status (*broadcast)(void *context, void *data, size_t bytes);
    /* Lets the launcher's own traffic advance during a long wait. It is called from the program's
     * threads only, and does nothing on one from which it may not act. */
    void (*progress)(void);
};

#endif
