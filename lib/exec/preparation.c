#include "exec/preparation.h"

#include "exec/plan_run.h"

/* With fewer segments, the kernel could cost more in a GPU context switch than it saves. */
enum { MIN_SEGMENTS_FOR_GPU = 3 };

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

static bool suits_a_kernel(const struct call *call)
{
    return call->input.whole.device != HOST &&
           call->output.whole.device == call->input.whole.device && !call->reducer->finishes &&
           device_can_reduce(call->reducer->basic, call->reducer->op);
}

tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct call *call, const struct algorithm *algorithm,
                               const struct shape *shape, size_t segments)
{
    tutti_status status = TUTTI_OK;
    struct count_exchange_args exchange = algorithm_count_exchange(algorithm, &comm->team, shape);

    preparation->call = call;
    preparation->node_reduced = false;
    if (exchange.counts_per_rank > 0) {
        status = start_exchange(preparation, comm->channel, exchange.root, exchange.counts,
                                (size_t)exchange.counts_per_rank * sizeof *exchange.counts);
        preparation->state = status == TUTTI_OK ? PREPARATION_COUNT_EXCHANGE : PREPARATION_DONE;
    } else if (call->collective == ALLREDUCE && segments >= MIN_SEGMENTS_FOR_GPU &&
               comm->channel->size > 1 && !algorithm_is_flat(algorithm)) {
        status = start_exchange(preparation, comm->channel, -1, &(char){suits_a_kernel(call)}, 1);
        preparation->state = status == TUTTI_OK ? PREPARATION_GPU_CHECK : PREPARATION_DONE;
    }
    return status;
}

/* Makes the node's result the input of the plans. */
static void finish_reducing(struct preparation *preparation)
{
    preparation->own_call = *preparation->call;
    preparation->own_call.input = preparation->own_call.output;
    preparation->own_call.in_place = preparation->node_reduced = true;
    preparation->call = &preparation->own_call;
}

tutti_status preparation_advance(struct preparation *preparation)
{
    while (preparation->state != PREPARATION_DONE && node_coll_advance(&preparation->coll)) {
        tutti_status status = check_node_reads(preparation->coll.channel);

        if (status != TUTTI_OK) {
            preparation->state = PREPARATION_DONE;
            return status;
        }
        bool reduces = preparation->state == PREPARATION_GPU_CHECK &&
                       !memchr(preparation->gathered->data, false, preparation->gathered_bytes);

        if (preparation->state == PREPARATION_REDUCING)
            finish_reducing(preparation);
        if (preparation->state == PREPARATION_GPU_CHECK)
            preparation_release(preparation);
        if (reduces)
            node_coll_start(&preparation->coll, preparation->coll.channel, preparation->call);
        preparation->state = reduces ? PREPARATION_REDUCING : PREPARATION_DONE;
    }
    return preparation->coll.status;
}

void preparation_apply(const struct preparation *preparation, struct shape *shape)
{
    shape->node_reduced = preparation->node_reduced;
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
    if (preparation->state != PREPARATION_DONE && !node_coll_abandon(&preparation->coll))
        return false;
    preparation->state = PREPARATION_DONE;
    preparation_release(preparation);
    return true;
}
