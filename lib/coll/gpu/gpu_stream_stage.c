/* The direct path in the engine. While all goes well it only reads flags, and takes one round. */
#include "base/error.h"
#include "coll/gpu/gpu_stream_log.h"

/* Copying needs GPU work of this rank that is queued after its stream began to wait, which CUDA may
 * hold back. So it is done only for the calls that have chosen the path already. */
static bool copy_instead(struct stage *stage)
{
    struct channel *channel = stage->channel;

    stage->copying = stage->ticket->copying;
    if (call_device(stage->call) == HOST)
        return stage_enter(stage, stage->copying);
    atomic_fetch_or(&gpu_slot(channel, 0)->frontier, 1);
    if (device_has_few_channels())
        return stage_check(
            stage, fail(TUTTI_ERR_SYSTEM,
                        "a peer has no GPU buffers within reach, and CUDA has too few "
                        "connections to copy while streams wait; set CUDA_DEVICE_MAX_CONNECTIONS=8 "
                        "and no CUDA_LAUNCH_BLOCKING, or TUTTI_STREAM_DIRECT=0"));
    return stage_enter(stage, stage->copying);
}

/* An offer of the device stands only where a rank whose stream is not waiting can launch. */
static bool go_the_ordinary_way(struct stage *stage, bool peer_launches)
{
    if (!peer_launches)
        stage->offer = MESSAGE_DATA;
    stage->first_posted = false;
    stage->copying = copy_instead;
    return stage_enter(stage, stage->ticket->ordinary);
}

/* Flags are forced only after the veto, so without one `done` comes from a kernel that ran. */
static bool kernel_has_run(const struct ticket *ticket)
{
    return flag_has_reached(ticket->done, (uint32_t)ticket->number) &&
           atomic_load(&log_flags(ticket->channel, 0)->veto) == 0;
}

static bool await_kernel(struct stage *stage)
{
    struct channel *channel = stage->channel;
    const struct ticket *ticket = stage->ticket;
    tutti_status refusal = atomic_load(&ticket->refusal);

    if (kernel_has_run(ticket)) {
        stage->path = "gpu-stream";
        count_bytes(&channel->cuda_bytes, stage->call->output.whole.bytes);
        return stage_finish(stage, 1);
    }
    if (refusal == TUTTI_ERR_UNSUPPORTED)
        return go_the_ordinary_way(stage, false);
    if (refusal != TUTTI_OK)
        return stage_check(stage,
                           fail(refusal, "%s", ticket->reason ? ticket->reason : "no memory"));
    if (!stage->first_posted && stage_claim(stage, 0, 0))
        stage_post(stage, 0, 0, OFFER_STREAM);
    for (int rank = 0; rank < channel->size && stage->status == TUTTI_OK; rank++)
        if (stage_peek(stage, 0, rank) && channel->peers[rank].kind != OFFER_STREAM)
            return go_the_ordinary_way(stage, channel->peers[rank].kind == OFFER_DEVICE);
    return false;
}

void gpu_stream_follow(struct stage *stage, struct ticket *ticket)
{
    stage->ticket = ticket;
    ticket->ordinary = stage->phase;
    ticket->copying = stage->copying;
    stage->phase = await_kernel;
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
             segment_alive(channel->seat->segment, channel->peers[rank].seat)))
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
