/* Finds which transports UCX offers, and how fast the network is. */
#ifndef TUTTI_P2P_UCX_FABRIC_H
#define TUTTI_P2P_UCX_FABRIC_H

#include "p2p/net.h"

/* `description` is what ucp_context_print_info() wrote. */
struct net_transports fabric_transports(const char *description);

/* Returns the speed of the fastest interface in `folder` that `devices` allows, or 0 if none
 * reports one. */
size_t fabric_megabits(const char *folder, const char *devices);

#endif
