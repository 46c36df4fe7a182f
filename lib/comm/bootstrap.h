/* The out-of-band collectives that ranks use before Tutti has connected them. mpi_glue implements
 * them over MPI, and lib/bootstrap over TCP. */
#ifndef TUTTI_COMM_BOOTSTRAP_H
#define TUTTI_COMM_BOOTSTRAP_H

#include "tutti.h"

/* This is used only while tutti_private_comm_from_bootstrap() runs, except for `progress`, which is
 * kept. */
struct bootstrap {
    int rank, size;
    /* This process has so many more ranks, which follow `rank`. It makes each call once, and what
     * it gives to an allgather stands for each of its ranks. */
    int extra_ranks;
    int job_rank;         /* rank in the whole job; indexes TUTTI_NODE_MAP and similar settings */
    const int *job_ranks; /* those of all ranks; it may be NULL if no process has extra ranks */
    /* The interfaces that the launcher was told to use, or else to avoid, as lists of names and
     * subnets. Either may be NULL. */
    const char *included_interfaces, *excluded_interfaces;
    bool takes_gpu_buffers; /* the launcher's own collectives do */
    /* If it is set, it fills in those three. That is slow, and only a new world needs them. */
    void (*ask_launcher)(struct bootstrap *bootstrap);
    bool interposed; /* the caller is the interposer, which can leave calls to the launcher */
    void *context;
    /* Blocks until `all` holds every rank's `bytes`, in rank order. */
    tutti_status (*allgather)(void *context, const void *mine, void *all, size_t bytes);
    /* Blocks until `data` holds rank 0's bytes. Only the set-up of a world needs it. */
    tutti_status (*broadcast)(void *context, void *data, size_t bytes);
    /* Lets the launcher's own traffic advance during a long wait. It is called from the program's
     * threads only, and does nothing on a thread that may not call MPI. */
    void (*progress)(void);
};

#endif
