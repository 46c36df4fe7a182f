/* The rounds of a GPU stage. After the offers, a launcher runs its kernel and posts that it is
 * done; that is all, in the usual case. Where some buffer goes through a slab, or there are several
 * launchers, the ranks also meet before each piece. A launcher that cannot reach every buffer says
 * so before anything is written, and all ranks then copy through the host instead. */
#include "coll/gpu/gpu.h"

#include "base/error.h"

static node_coll_phase load_piece;

static bool on_same_gpu(const struct gpu_offer *a, const struct gpu_offer *b)
{
    return b->device != HOST && a->label == b->label &&
           memcmp(&a->uuid, &b->uuid, sizeof a->uuid) == 0;
}

/* The cache misses then overlap. Only the last launcher is likely to read the offers whole. */
static void prefetch_offers(const struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    size_t bytes = gpu_was_launcher(channel) ? gpu_plain_offer_bytes(coll)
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
static void read_offers(struct node_coll *coll)
{
    struct gpu_run *run = coll->gpu;
    const struct channel *channel = coll->channel;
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
    run->width = slabs ? gpu_slab_width(coll) : max_size(largest, 1);
    run->pieces = divide_up(largest, run->width);
    coll->path = slabs ? "gpu-slab" : "gpu";
}

static size_t meeting_round(const struct gpu_run *run)
{
    return 1 + 2 * run->piece;
}

static size_t done_round(const struct gpu_run *run)
{
    return run->meets ? meeting_round(run) + 1 : 1;
}

static bool queue_is_idle(struct node_coll *coll)
{
    bool idle = true;

    return !coll->gpu->queue ||
           (node_coll_check(coll, device_poll(coll->gpu->queue->queue, &idle)) && idle);
}

/* Copies the current piece of every block between one side and the slab. */
static void queue_slab_copies(struct node_coll *coll, enum side side)
{
    const struct gpu_run *run = coll->gpu;
    size_t offset = run->piece * run->width;

    for (int index = 0; run->through_slab[side] && index < gpu_block_count(coll, side); index++) {
        struct view block = gpu_own_block(coll, side, index);
        struct view piece =
            view_slice(&block, offset, piece_length(block.bytes, offset, run->width));

        if (side == INPUT)
            view_queue_read(run->queue->queue, &piece, gpu_slab_place(coll, side, index));
        else
            view_queue_write(run->queue->queue, &piece, gpu_slab_place(coll, side, index));
    }
}

static bool await_unloading(struct node_coll *coll)
{
    if (!queue_is_idle(coll))
        return false;
    count_bytes(&coll->channel->cuda_bytes, coll->call->output.whole.bytes);
    return node_coll_finish(coll, coll->gpu->meets ? meeting_round(coll->gpu) : 2);
}

static bool await_launchers(struct node_coll *coll)
{
    struct gpu_run *run = coll->gpu;
    struct channel *channel = coll->channel;

    for (int rank = 0; rank < channel->size; rank++) {
        if (run->ranks[rank].launcher != rank)
            continue;
        if (!node_coll_peek(coll, done_round(run), rank))
            return false;
        if (channel->peers[rank].kind == MESSAGE_REFUSAL)
            return node_coll_fall_back(coll, done_round(run) + 1);
    }
    node_coll_consume(coll, done_round(run));
    queue_slab_copies(coll, OUTPUT);
    /* The next piece is entered on the next call, which keeps the stack flat. */
    coll->phase = load_piece;
    return ++run->piece == run->pieces && node_coll_enter(coll, await_unloading);
}

static bool await_kernel(struct node_coll *coll)
{
    if (!queue_is_idle(coll))
        return false;
    node_coll_post(coll, done_round(coll->gpu), 0,
                   coll->gpu->refuses ? MESSAGE_REFUSAL : MESSAGE_DATA);
    atomic_store_explicit(&coll->channel->own->writing, 0, memory_order_release);
    return node_coll_enter(coll, await_launchers);
}

static bool launch(struct node_coll *coll)
{
    struct slot *own = coll->channel->own;

    if (coll->gpu->share < 0)
        return node_coll_enter(coll, await_launchers);
    if (!node_coll_claim(coll, done_round(coll->gpu), 0))
        return false;
    /* See channel_writer(). */
    atomic_store(&own->writing, 1);
    if (atomic_load(&own->failure) != 0)
        return false;
    if (!coll->gpu->refuses)
        gpu_launch(coll);
    return node_coll_enter(coll, await_kernel);
}

static bool await_meeting(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    size_t round = meeting_round(coll->gpu);
    bool refused = coll->gpu->refuses;

    if (!node_coll_collect(coll, round, 0, channel->size))
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        refused |= channel->peers[rank].kind == MESSAGE_REFUSAL && rank != channel->rank;
    if (refused)
        return node_coll_fall_back(coll, round + 1);
    node_coll_consume(coll, round);
    return node_coll_enter(coll, launch);
}

static bool await_loading(struct node_coll *coll)
{
    size_t round = meeting_round(coll->gpu);

    if (!queue_is_idle(coll) || !node_coll_claim(coll, round, 0))
        return false;
    node_coll_post(coll, round, 0, coll->gpu->refuses ? MESSAGE_REFUSAL : MESSAGE_DATA);
    return node_coll_enter(coll, await_meeting);
}

static bool load_piece(struct node_coll *coll)
{
    queue_slab_copies(coll, INPUT);
    return node_coll_enter(coll, await_loading);
}

bool gpu_start(struct node_coll *coll)
{
    struct gpu_run *run = coll->gpu;

    prefetch_offers(coll);
    read_offers(coll);
    atomic_store_explicit(&gpu_slot(coll->channel, coll->channel->rank)->was_launcher,
                          run->share >= 0, memory_order_relaxed);
    gpu_maps_sweep(coll->channel->node_rank);
    run->refuses = run->share >= 0 && !gpu_resolve(coll);
    return coll->status == TUTTI_OK && node_coll_enter(coll, run->meets ? load_piece : launch);
}

void gpu_quiesce(struct node_coll *coll)
{
    /* Any failure was seen by the last poll, or no longer matters. */
    if (coll->gpu->queue)
        queue_finish(coll->gpu->queue);
    coll->gpu->queue = NULL;
    atomic_store_explicit(&coll->channel->own->writing, 0, memory_order_release);
}

void gpu_release(struct node_coll *coll)
{
    struct gpu_run *run = coll->gpu;

    gpu_quiesce(coll);
    for (int rank = 0; run->share >= 0 && rank < coll->channel->size; rank++) {
        for (enum side side = INPUT; side < SIDES; side++)
            if (run->ranks[rank].imports[side])
                gpu_maps_unuse(run->ranks[rank].imports[side]);
        scratch_give(run->ranks[rank].kept_typings);
    }
    if (run->slab)
        slab_give(run->slab);
    scratch_give(run->memory);
    coll->gpu = NULL;
}
