#include "exec/preparation.h"

#include "exec/plan_run.h"

/* Starts an allgather of `bytes` from each local rank, or a broadcast from the local rank `root` if
 * that is not -1. */
static tutti_status start_exchange(struct preparation *preparation, struct channel *channel,
                                   int root, const void *data, size_t bytes)
{
    struct buffer none = {.whole = host_view(NULL, 0), .block_bytes = bytes};
    bool from_all = root < 0, sends = from_all || root == channel->rank;

    preparation->gathered_bytes = from_all ? bytes * (size_t)channel->size : bytes;
    preparation->gathered = scratch_take(preparation->gathered_bytes);
    if (!preparation->gathered)
        return TUTTI_ERR_NO_MEMORY;
    char *all = preparation->gathered->data,
         *own = all + (from_all ? bytes * (size_t)channel->rank : 0);
    struct call *call = &preparation->own_call;
    *call = (struct call){.collective = from_all ? ALLGATHER : BROADCAST,
                          .root = from_all ? 0 : root,
                          .in_place = from_all,
                          .input = none,
                          .output = none,
                          .element_bytes = 1};
    if (sends)
        call->input.whole = host_view(memcpy(own, data, bytes), bytes);
    if (call_has_output(call, channel->rank))
        call->output.whole = host_view(all, preparation->gathered_bytes);
    node_coll_start(&preparation->coll, channel, call);
    return TUTTI_OK;
}

tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct algorithm *algorithm, const struct shape *shape)
{
    struct count_exchange_args exchange = algorithm_count_exchange(algorithm, &comm->team, shape);

    if (exchange.counts_per_rank == 0)
        return TUTTI_OK;
    tutti_status status =
        start_exchange(preparation, comm->channel, exchange.root, exchange.counts,
                       (size_t)exchange.counts_per_rank * sizeof *exchange.counts);
    preparation->is_running = status == TUTTI_OK;
    return status;
}

tutti_status preparation_advance(struct preparation *preparation)
{
    preparation->is_running = !node_coll_advance(&preparation->coll);
    return preparation->is_running ? preparation->coll.status
                                   : check_node_reads(preparation->coll.channel);
}

void preparation_apply(const struct preparation *preparation, struct shape *shape)
{
    if (!preparation->gathered)
        return;
    shape->node_counts = (const size_t *)preparation->gathered->data;
    shape->node_counts_length = preparation->gathered_bytes / sizeof *shape->node_counts;
}

void preparation_release(struct preparation *preparation)
{
    scratch_give(preparation->gathered);
    preparation->gathered = NULL;
}

bool preparation_abandon(struct preparation *preparation)
{
    if (preparation->is_running && !node_coll_abandon(&preparation->coll))
        return false;
    preparation->is_running = false;
    preparation_release(preparation);
    return true;
}
