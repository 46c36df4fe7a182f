/* Tells a peer that has exited from one that cannot be reached just now, when a first connection
 * over TCP fails. UCX reports both alike. A host refuses at once and every time, whereas the kernel
 * takes seconds to give up on one that is silent. All of this expects the p2p lock. */
#ifndef TUTTI_P2P_RECONNECT_H
#define TUTTI_P2P_RECONNECT_H

#include <stdbool.h>

struct reconnect {
    double attempt_time; /* when the last attempt began, or the next may */
    int refusals;        /* in a row */
};

/* Notes which of this host's interfaces are running. */
void reconnect_start(void);

/* Returns whether to try again after a failed attempt. `left_host` says whether the attempt got
 * beyond this host. */
bool reconnect_should_retry(struct reconnect *reconnect, bool left_host);

#endif
