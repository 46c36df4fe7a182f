/* The direct path in the engine. While all goes well it only reads flags, and takes one round. */
#include "base/error.h"
#include "coll/gpu/gpu_stream_log.h"

/* Copying needs GPU work of this rank that is queued after its stream began to wait, which CUDA may
 * hold back. So it is done only for the calls that have chosen the path already. */
static bool copy_instead(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    coll->copying = coll->ticket->copying;
    if (call_device(coll->call) == HOST)
        return node_coll_enter(coll, coll->copying);
    atomic_fetch_or(&gpu_slot(channel, 0)->frontier, 1);
    if (device_has_few_connections())
        return node_coll_check(
            coll, fail(TUTTI_ERR_SYSTEM,
                       "a peer has no GPU buffers within reach, and CUDA has too few "
                       "connections to copy while streams wait; set CUDA_DEVICE_MAX_CONNECTIONS=8 "
                       "and no CUDA_LAUNCH_BLOCKING, or TUTTI_STREAM_DIRECT=0"));
    return node_coll_enter(coll, coll->copying);
}

/* An offer of the device stands only where a rank whose stream is not waiting can launch. */
static bool go_the_ordinary_way(struct node_coll *coll, bool peer_launches)
{
    if (!peer_launches)
        coll->rendezvous = MESSAGE_DATA;
    coll->first_posted = false;
    coll->copying = copy_instead;
    return node_coll_enter(coll, coll->ticket->ordinary);
}

/* Flags are forced only after the veto, so without one `done` comes from a kernel that ran. */
static bool kernel_has_run(const struct ticket *ticket)
{
    return flag_has_reached(ticket->done, (uint32_t)ticket->number) &&
           atomic_load(&log_flags(ticket->channel, 0)->veto) == 0;
}

static bool await_kernel(struct node_coll *coll)
{
    struct channel *channel = coll->channel;
    const struct ticket *ticket = coll->ticket;
    tutti_status refusal = atomic_load(&ticket->refusal);

    if (kernel_has_run(ticket)) {
        coll->path = "gpu-stream";
        count_bytes(&channel->cuda_bytes, coll->call->output.whole.bytes);
        return node_coll_finish(coll, 1);
    }
    if (refusal == TUTTI_ERR_UNSUPPORTED)
        return go_the_ordinary_way(coll, false);
    if (refusal != TUTTI_OK)
        return node_coll_check(coll,
                               fail(refusal, "%s", ticket->reason ? ticket->reason : "no memory"));
    if (!coll->first_posted && node_coll_claim(coll, 0, 0))
        node_coll_post(coll, 0, 0, RENDEZVOUS_STREAM);
    for (int rank = 0; rank < channel->size && coll->status == TUTTI_OK; rank++)
        if (node_coll_peek(coll, 0, rank) && channel->peers[rank].kind != RENDEZVOUS_STREAM)
            return go_the_ordinary_way(coll, channel->peers[rank].kind == RENDEZVOUS_DEVICE);
    return false;
}

void gpu_stream_follow(struct node_coll *coll, struct ticket *ticket)
{
    coll->ticket = ticket;
    ticket->ordinary = coll->phase;
    ticket->copying = coll->copying;
    coll->phase = await_kernel;
}

static bool has_flags(const struct channel *channel, int rank)
{
    return atomic_load(&gpu_slot(channel, rank)->logged) != 0;
}

/* A launcher's queue stores `writing` and then its kernel reads the veto; this stores the veto and
 * then reads `writing`. So at least one sees the other. */
int gpu_stream_stop(const struct ticket *ticket)
{
    const struct channel *channel = ticket->channel;

    channel_spread_failure(channel);
    atomic_fetch_or(&log_flags(channel, 0)->veto, VETO_KERNELS);
    for (int rank = 0; rank < channel->size; rank++) {
        const struct stream_flags *flags = log_flags(channel, rank);
        uint32_t writing = atomic_load(&flags->writing);

        if (has_flags(channel, rank) && !flag_has_reached(&flags->written, writing) &&
            !(atomic_load(&flags->veto) & VETO_QUEUE_IS_LOST) &&
            (rank == channel->rank ||
             shm_alive(channel->node_rank->shm, channel->peers[rank].node_rank)))
            return rank;
    }
    return -1;
}

void gpu_stream_drain(const struct ticket *ticket)
{
    for (int rank = 0; atomic_load(&ticket->launches) && rank < ticket->channel->size; rank++) {
        flag_raise(&log_flags(ticket->channel, rank)->ready, (uint32_t)ticket->number);
        if (atomic_load(&ticket->chained))
            flag_raise(&log_flags(ticket->channel, 0)->done[rank], (uint32_t)ticket->number - 1);
    }
}
