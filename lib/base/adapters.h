/* Finds the host's network adapters that bypass the kernel. Every function takes the folder that
 * holds dev, proc and sys, which is "" except in tests. */
#ifndef TUTTI_BASE_ADAPTERS_H
#define TUTTI_BASE_ADAPTERS_H

#include <stdbool.h>

/* Those after ADAPTER_RDMA have a native interface that UCX does not use. */
enum adapter { NO_ADAPTER, ADAPTER_RDMA, ADAPTER_EFA, ADAPTER_OMNI_PATH, ADAPTER_SLINGSHOT };

const char *adapter_name(enum adapter adapter);

/* Returns the last kind, in the order above, of which this process has a device open. An RDMA
 * device counts only if one of its ports is active. */
enum adapter adapter_in_use(const char *root);

/* Whether this process has access to an RDMA device with an active port. /sys alone cannot tell,
 * because a container sees the host's devices there. */
bool adapter_has_active_rdma(const char *root);

#endif
