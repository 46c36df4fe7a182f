/* Runs the last step of set-up, which starts UCX, links the nodes, and checks that the links
 * work. */
#ifndef TUTTI_API_CONNECT_H
#define TUTTI_API_CONNECT_H

#include "api/nodes.h"

/* This is collective. It succeeds even if the nodes cannot reach one another. `no_network` then
 * gives the reason on all ranks, and the world supports only communicators within one node. It
 * links nothing for an interposer that will leave the other communicators to MPI. */
tutti_status world_connect(struct world *world, const struct bootstrap *bootstrap,
                           const struct process_info *all);

#endif
