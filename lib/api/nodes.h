/* Finds a new world's nodes, and gives each its segment. */
#ifndef TUTTI_API_NODES_H
#define TUTTI_API_NODES_H

#include "comm/world.h"

/* What a process first tells the others about itself. */
struct process_info {
    uint64_t process, random;
    uint64_t kernel; /* equal for processes that compete for the same processors */
    int pid, job_rank;
    char host[HOST_NAME_BYTES];
    bool expects_tcp;
    struct hardware hardware;
};

/* Collective. Sets every peer's node and seat, and seats this process in its segment. */
tutti_status nodes_form(struct world *world, const struct bootstrap *bootstrap,
                        const struct process_info *all);

#endif
