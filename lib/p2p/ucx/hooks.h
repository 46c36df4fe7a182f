/* Checks UCX's memory hooks. Its registration cache must be told of every unmapping, or else an
 * RDMA device goes on using the old pages of an address that has been reused. */
#ifndef TUTTI_P2P_UCX_HOOKS_H
#define TUTTI_P2P_UCX_HOOKS_H

#include <stdbool.h>

/* Tests the hooks, and repairs them if it can. Returns false if no registration cache may be
 * used. */
bool hooks_report_unmapping(void);

#endif
