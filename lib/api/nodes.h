/* Groups a new world's ranks into nodes, and creates each node's shared memory. */
#ifndef TUTTI_API_NODES_H
#define TUTTI_API_NODES_H

#include "base/adapters.h"
#include "comm/world.h"

/* What a process sends to all others at the start of set-up. */
struct process_info {
    uint64_t process, random;
    uint64_t kernel; /* equal for processes that compete for the same processors */
    int pid, job_rank;
    char host[HOST_NAME_BYTES];
    enum adapter mpi_adapter;
    bool has_gpu_that_mpi_lacks; /* it may have GPU buffers, and its MPI takes none */
    struct hardware hardware;
};

/* This is collective. It sets every peer's node and node rank, and attaches this process to its
 * node's shared memory. */
tutti_status nodes_form(struct world *world, const struct bootstrap *bootstrap,
                        const struct process_info *all);

#endif
