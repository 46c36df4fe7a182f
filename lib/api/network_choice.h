/* Decides whether the interposer leaves communicators that span nodes to MPI. It uses only facts
 * that all ranks have exchanged, so they all decide alike, and so does every run. */
#ifndef TUTTI_API_NETWORK_CHOICE_H
#define TUTTI_API_NETWORK_CHOICE_H

#include "api/nodes.h"
#include "p2p/net.h"

/* Returns TUTTI_OK if Tutti runs them. Otherwise the last error gives the reason, and starts with
 * TUTTI_PRIVATE_LEFT_TO_MPI. Both arrays have an entry for each rank. With NULL for `offered`, it
 * finds only the reasons that hold whatever UCX offers. */
tutti_status network_choose(const struct settings *settings, const struct process_info *all,
                            const struct net_transports *offered, int size);

#endif
