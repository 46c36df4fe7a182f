#include "coll/gpu/gpu_exchange.h"

/* A launched send tells its receiver's host only if the receiver's kernel has not come by then. */
#define ANNOUNCE_AFTER 200e-6

static bool is_answered(struct unexpected_message *unexpected, const void *context)
{
    struct p2p_key key = unexpected->envelope.key;
    const struct p2p_key *last = context;
    bool is_earlier = key.sequence <= last->sequence;

    key.sequence = last->sequence;
    return is_earlier && unexpected->envelope.taken == KERNEL_LAUNCHED &&
           memcmp(&key, last, sizeof key) == 0;
}

void gpu_exchange_forget(const struct p2p_key *last)
{
    p2p_sweep(is_answered, last);
}

static tutti_status follow_launch(struct gpu_exchange *exchange, struct transfer *transfer,
                                  bool *done)
{
    exchange->kernel.chain = exchange->chain;
    tutti_status status =
        kernel_call_advance(&exchange->kernel, exchange->channel, exchange->call->queue, done);

    if (*done && !transfer->sending)
        gpu_exchange_forget(&transfer->key);
    if (*done)
        transfer_abandon(transfer, false);
    if (*done || status != TUTTI_OK)
        return status;
    if (exchange->waiting_since == 0)
        exchange->waiting_since = now();
    if (transfer->sending && now() < exchange->waiting_since + ANNOUNCE_AFTER)
        return TUTTI_OK;
    transfer->kernel = KERNEL_LAUNCHED;
    return transfer_advance(transfer);
}

static tutti_status advance(struct gpu_exchange *exchange, struct transfer *transfer, bool *done)
{
    struct command_queue *queue = exchange->call->queue;

    if (!transfer->by_kernel && (transfer->sending || !transfer->begun) &&
        kernel_can_run(exchange->channel, exchange->call)) {
        enum windows_state state =
            queue->proxy ? windows_state(exchange->channel, exchange->chain)
                         : windows_connect(exchange->channel, queue->device, exchange->chain);
        /* Where ranks take turns on a GPU, the host is quicker than a new launch. */
        bool wants =
            state == WINDOWS_READY && !windows_take_turns(exchange->channel, exchange->chain);

        transfer->kernel = wants ? KERNEL_WANTED : KERNEL_POSSIBLE;
    }
    tutti_status status = transfer_advance(transfer);
    *done = transfer->done;
    if (status != TUTTI_OK || !transfer->by_kernel || transfer->fragments)
        return status;
    if (!exchange->is_described)
        kernel_call_describe(&exchange->kernel, exchange->channel, exchange->call, exchange->chain,
                             NULL);
    exchange->is_described = true;
    return kernel_call_advance(&exchange->kernel, exchange->channel, queue, done);
}

tutti_status gpu_exchange_advance(struct gpu_exchange *exchange, struct transfer *transfer,
                                  bool *done)
{
    bool is_launched = exchange->call->queue->is_launched;
    tutti_status status = (is_launched ? follow_launch : advance)(exchange, transfer, done);

    if (*done && (is_launched || transfer->by_kernel))
        atomic_fetch_add(&exchange->channel->exchanged_on_gpu, exchange->call->output.whole.bytes);
    return status;
}
