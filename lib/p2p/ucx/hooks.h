/* UCX's registration cache has to hear of every unmapping. If it does not, an RDMA device goes on
 * using the old pages of an address that has been reused. */
#ifndef TUTTI_P2P_UCX_HOOKS_H
#define TUTTI_P2P_UCX_HOOKS_H

#include <stdbool.h>

/* Tests UCX's memory hooks, and mends them if it can. False if no cache may be used. */
bool hooks_report_unmapping(void);

#endif
