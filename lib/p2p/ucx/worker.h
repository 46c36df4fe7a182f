/* This process's one UCP worker. The p2p lock guards it. */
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
    size_t eager_bytes, fragment_bytes;
    struct link *reconnecting; /* the links that wait to connect again */
    size_t open_requests;      /* sends and fetches that UCX has not ended */
} net;

/* net_stop() calls the first before it destroys the worker, and the second afterwards. */
void cancel_link(struct link *link);
void forget_endpoint(struct link *link);

#endif
