/* This process's one UCP worker. The mail lock guards it. */
#ifndef TUTTI_P2P_UCX_WORKER_H
#define TUTTI_P2P_UCX_WORKER_H

#include "p2p/ucx/library.h"

struct link;

enum { MESSAGE_ID = 0 };

extern struct worker {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    size_t address_bytes;
    int wakeup;
    bool device_memory, over_tcp;
    size_t eager_bytes, piece_bytes;
    struct link *needs_reconnect; /* those that wait to connect again */
    size_t open_requests;         /* sends and fetches that UCX has not ended */
} net;

/* For net_stop(): before the worker is destroyed, and after. */
void cancel_link(struct link *link);
void forget_endpoint(struct link *link);

#endif
