/* Predicts, before UCX starts, whether it will use TCP and how fast the network is. */
#ifndef TUTTI_P2P_UCX_FABRIC_H
#define TUTTI_P2P_UCX_FABRIC_H

#include <stdbool.h>
#include <stddef.h>

/* `transports` and `devices` are UCX_TLS and UCX_NET_DEVICES, or NULL where unset. */
bool fabric_is_tcp(const char *transports, const char *devices, bool has_rdma_device);

/* Returns the speed of the fastest interface in `folder` that `devices` allows, or 0 if none
 * reports one. */
size_t fabric_megabits(const char *folder, const char *devices);

#endif
