/* The rounds of a GPU stage. After the offers, a launcher runs its kernel and posts that it is
 * done; that is all, in the usual case. Where some buffer goes through a slab, or there are several
 * launchers, the ranks also meet before each piece. A launcher that cannot reach every buffer says
 * so before anything is written, and all ranks then copy through the host instead. */
#include "coll/gpu/gpu.h"

#include "base/error.h"

static stage_phase load_piece;

static bool on_same_gpu(const struct gpu_offer *a, const struct gpu_offer *b)
{
    return b->device != HOST && a->label == b->label &&
           memcmp(&a->uuid, &b->uuid, sizeof a->uuid) == 0;
}

/* The cache misses then overlap. Only the last launcher is likely to read the offers whole. */
static void prefetch_offers(const struct stage *stage)
{
    const struct channel *channel = stage->channel;
    size_t bytes = gpu_was_launcher(channel) ? gpu_plain_offer_bytes(stage)
                                             : offsetof(struct gpu_offer, exports);

    for (int rank = 0; rank < channel->size; rank++)
        for (size_t at = 0; at < bytes + CACHE_LINE - 1; at += CACHE_LINE)
            __builtin_prefetch((const char *)channel->messages[rank] + min_size(at, bytes - 1));
}

static int highest_claimant(const struct channel *channel)
{
    const struct gpu_offer *const *offers = (const struct gpu_offer *const *)channel->messages;
    int best = -1;

    for (int rank = 0; rank < channel->size; rank++)
        if (offers[rank]->device != HOST && (best < 0 || offers[rank]->claim > offers[best]->claim))
            best = rank;
    return best;
}

/* All ranks find the same, as they look only at the offers. */
static void read_offers(struct stage *stage)
{
    struct gpu_run *run = stage->gpu;
    const struct channel *channel = stage->channel;
    const struct gpu_offer *const *offers = (const struct gpu_offer *const *)channel->messages;
    size_t largest = 0;
    bool slabs = false;

    for (int rank = 0; rank < channel->size; rank++) {
        int best = -1;

        for (int other = 0; offers[rank]->device != HOST && other < channel->size; other++)
            if (on_same_gpu(offers[rank], offers[other]) &&
                (best < 0 || offers[other]->claim > offers[best]->claim))
                best = other;
        /* A GPU whose ranks all have a waiting stream is served from another. */
        if (best >= 0 && offers[best]->claim < 0)
            best = highest_claimant(channel);
        run->ranks[rank].launcher = best;
        if (best == rank && rank == channel->rank)
            run->share = run->launchers;
        run->launchers += best == rank;
        largest = max_size(largest, offers[rank]->largest);
        slabs |= offers[rank]->through_slab[INPUT] || offers[rank]->through_slab[OUTPUT];
    }
    run->meets = slabs || run->launchers > 1;
    run->width = slabs ? gpu_slab_width(stage) : max_size(largest, 1);
    run->pieces = divide_up(largest, run->width);
    stage->path = slabs ? "gpu-slab" : "gpu";
}

static size_t meeting_round(const struct gpu_run *run)
{
    return 1 + 2 * run->piece;
}

static size_t done_round(const struct gpu_run *run)
{
    return run->meets ? meeting_round(run) + 1 : 1;
}

static bool queue_is_idle(struct stage *stage)
{
    bool idle = true;

    return !stage->gpu->queue ||
           (stage_check(stage, device_poll(stage->gpu->queue->queue, &idle)) && idle);
}

/* Copies the current piece of every block between one side and the slab. */
static void queue_slab_copies(struct stage *stage, enum side side)
{
    const struct gpu_run *run = stage->gpu;
    size_t offset = run->piece * run->width;

    for (int index = 0; run->through_slab[side] && index < gpu_block_count(stage, side); index++) {
        struct view block = gpu_own_block(stage, side, index);
        struct view piece =
            view_slice(&block, offset, piece_length(block.bytes, offset, run->width));

        if (side == INPUT)
            view_queue_read(run->queue->queue, &piece, gpu_slab_place(stage, side, index));
        else
            view_queue_write(run->queue->queue, &piece, gpu_slab_place(stage, side, index));
    }
}

static bool await_unloading(struct stage *stage)
{
    if (!queue_is_idle(stage))
        return false;
    count_bytes(&stage->channel->cuda_bytes, stage->call->output.whole.bytes);
    return stage_finish(stage, stage->gpu->meets ? meeting_round(stage->gpu) : 2);
}

static bool await_launchers(struct stage *stage)
{
    struct gpu_run *run = stage->gpu;
    struct channel *channel = stage->channel;

    for (int rank = 0; rank < channel->size; rank++) {
        if (run->ranks[rank].launcher != rank)
            continue;
        if (!stage_peek(stage, done_round(run), rank))
            return false;
        if (channel->peers[rank].kind == MESSAGE_REFUSAL)
            return stage_fall_back(stage, done_round(run) + 1);
    }
    stage_consume(stage, done_round(run));
    queue_slab_copies(stage, OUTPUT);
    /* The next piece is entered on the next call, which keeps the stack flat. */
    stage->phase = load_piece;
    return ++run->piece == run->pieces && stage_enter(stage, await_unloading);
}

static bool await_kernel(struct stage *stage)
{
    if (!queue_is_idle(stage))
        return false;
    stage_post(stage, done_round(stage->gpu), 0,
               stage->gpu->refuses ? MESSAGE_REFUSAL : MESSAGE_DATA);
    atomic_store_explicit(&stage->channel->own->writing, 0, memory_order_release);
    return stage_enter(stage, await_launchers);
}

static bool launch(struct stage *stage)
{
    struct slot *own = stage->channel->own;

    if (stage->gpu->share < 0)
        return stage_enter(stage, await_launchers);
    if (!stage_claim(stage, done_round(stage->gpu), 0))
        return false;
    /* See channel_writer(). */
    atomic_store(&own->writing, 1);
    if (atomic_load(&own->failure) != 0)
        return false;
    if (!stage->gpu->refuses)
        gpu_launch(stage);
    return stage_enter(stage, await_kernel);
}

static bool await_meeting(struct stage *stage)
{
    const struct channel *channel = stage->channel;
    size_t round = meeting_round(stage->gpu);
    bool refused = stage->gpu->refuses;

    if (!stage_collect(stage, round, 0, channel->size))
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        refused |= channel->peers[rank].kind == MESSAGE_REFUSAL && rank != channel->rank;
    if (refused)
        return stage_fall_back(stage, round + 1);
    stage_consume(stage, round);
    return stage_enter(stage, launch);
}

static bool await_loading(struct stage *stage)
{
    size_t round = meeting_round(stage->gpu);

    if (!queue_is_idle(stage) || !stage_claim(stage, round, 0))
        return false;
    stage_post(stage, round, 0, stage->gpu->refuses ? MESSAGE_REFUSAL : MESSAGE_DATA);
    return stage_enter(stage, await_meeting);
}

static bool load_piece(struct stage *stage)
{
    queue_slab_copies(stage, INPUT);
    return stage_enter(stage, await_loading);
}

bool gpu_start(struct stage *stage)
{
    struct gpu_run *run = stage->gpu;

    prefetch_offers(stage);
    read_offers(stage);
    atomic_store_explicit(&gpu_slot(stage->channel, stage->channel->rank)->was_launcher,
                          run->share >= 0, memory_order_relaxed);
    gpu_maps_sweep(stage->channel->seat);
    run->refuses = run->share >= 0 && !gpu_resolve(stage);
    return stage->status == TUTTI_OK && stage_enter(stage, run->meets ? load_piece : launch);
}

void gpu_quiesce(struct stage *stage)
{
    /* Any failure was seen by the last poll, or no longer matters. */
    if (stage->gpu->queue)
        queue_finish(stage->gpu->queue);
    stage->gpu->queue = NULL;
    atomic_store_explicit(&stage->channel->own->writing, 0, memory_order_release);
}

void gpu_release(struct stage *stage)
{
    struct gpu_run *run = stage->gpu;

    gpu_quiesce(stage);
    for (int rank = 0; run->share >= 0 && rank < stage->channel->size; rank++) {
        for (enum side side = INPUT; side < SIDES; side++)
            if (run->ranks[rank].imports[side])
                gpu_maps_unuse(run->ranks[rank].imports[side]);
        scratch_give(run->ranks[rank].kept_typings);
    }
    if (run->slab)
        slab_give(run->slab);
    scratch_give(run->memory);
    stage->gpu = NULL;
}
