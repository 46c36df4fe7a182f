/* A send or a receive on a GPU buffer, between two ranks of a node. The two kernels move the data
 * if the ranks agree on that, which they do through the start of an ordinary transfer. Otherwise
 * that transfer goes on. */
#ifndef TUTTI_COLL_GPU_GPU_EXCHANGE_H
#define TUTTI_COLL_GPU_GPU_EXCHANGE_H

#include "coll/gpu/kernel_call.h"
#include "p2p/transfer.h"

/* It is zeroed but for the first three fields, and the transfer has not begun. */
struct gpu_exchange {
    struct channel *channel;
    const struct call *call;
    struct chain_id chain;
    double waiting_since;
    bool is_described;
    struct kernel_call kernel;
};

tutti_status gpu_exchange_advance(struct gpu_exchange *exchange, struct transfer *transfer,
                                  bool *done);

/* Drops the requests of a launched sender whose messages have arrived, up to `last`. */
void gpu_exchange_forget(const struct p2p_key *last);

#endif
