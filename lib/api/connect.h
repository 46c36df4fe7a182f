/* The last step of set-up: starts UCX, links the nodes, and finds out whether the links work. */
#ifndef TUTTI_API_CONNECT_H
#define TUTTI_API_CONNECT_H

#include "api/nodes.h"

/* Collective. If the nodes cannot talk, it still succeeds: `no_network` then says why on all ranks,
 * and the world serves communicators within one node. */
tutti_status world_connect(struct world *world, const struct bootstrap *bootstrap,
                           const struct process_info *all);

#endif
