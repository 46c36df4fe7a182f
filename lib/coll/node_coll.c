/* The steps that all node collectives share: acquiring a staging buffer, and collecting messages.
 *
 * A rank whose kernel can run the call posts a rendezvous request in the first round, and any other
 * rank starts copying at once. The kernels run if all ranks request it. A rank that sees any other
 * message replaces its request with data. So ranks may differ in memory kind and layout, at no cost
 * to calls in which they do not. */
#include "coll/node_coll.h"

#include "base/error.h"
#include "coll/gpu/gpu_coll.h"

size_t whole_elements(size_t bytes, size_t element)
{
    size_t common = min_size(element & -element, CACHE_LINE);
    size_t lines = element / common * CACHE_LINE;

    return bytes - bytes % (bytes >= lines ? lines : element);
}

static inline bool record_message(struct node_coll *coll, uint64_t round, int rank, uint64_t flag)
{
    struct channel *channel = coll->channel;
    const struct cell *cell = &channel->peers[rank].slot->cells[round % CELLS];
    size_t location = flag >> FLAG_LOCATION_SHIFT & FLAG_LOCATION_MASK;

    if (unlikely(atomic_load_explicit(&cell->signature, memory_order_relaxed) !=
                 channel->signature))
        return node_coll_check(coll, fail(TUTTI_ERR_MISMATCH, "the ranks' calls differ"));
    channel->peers[rank].kind = (enum message_kind)(flag & FLAG_KIND_MASK);
    channel->messages[rank] = channel_place(channel, rank, round, location);
    return true;
}

bool node_coll_peek(struct node_coll *coll, size_t round, int rank)
{
    uint64_t number = coll->channel->round + round;
    uint64_t flag = channel_flag(coll->channel, rank, number);

    return flag >> FLAG_ROUND_SHIFT == number && record_message(coll, number, rank, flag);
}

void node_coll_saw_all(struct node_coll *coll, size_t round)
{
    struct channel *channel = coll->channel;

    channel->floor = max_size(channel->floor, node_coll_consumed_before(coll, round));
}

/* A rank that only reads posts nothing, unless a peer's rendezvous request needs an answer. */
static void decline_rendezvous(struct node_coll *coll)
{
    if (!coll->first_posted && node_coll_claim(coll, 0, 0))
        node_coll_post(coll, 0, 0, MESSAGE_DATA);
}

/* Reads all flags once, with no branch on any, so that the cache misses overlap. It records each
 * message as data in a cell, and returns the bits in which some flag says otherwise. A signature
 * that differs sets the lowest bit. */
static inline uint64_t poll_flags(struct channel *channel, uint64_t round, int from, int to)
{
    struct channel_peer *peers = channel->peers;
    const void **messages = channel->messages;
    uint64_t expected = channel_data_flag(round), signature = channel->signature;
    uint64_t flags = 0, signatures = 0;

    for (long rank = from, self = channel->rank; rank < to; rank++) {
        if (rank == self)
            continue;
        const struct cell *cell = &peers[rank].slot->cells[round % CELLS];

        flags |= atomic_load_explicit(&cell->flag, memory_order_acquire) ^ expected;
        signatures |= atomic_load_explicit(&cell->signature, memory_order_relaxed) ^ signature;
        messages[rank] = cell->payload;
        peers[rank].kind = MESSAGE_DATA;
    }
    return flags | (signatures != 0);
}

static bool record_messages(struct node_coll *coll, uint64_t round, int from, int to)
{
    struct channel *channel = coll->channel;

    for (int rank = from; rank < to; rank++) {
        if (rank == channel->rank)
            continue;
        if (!record_message(coll, round, rank, channel_flag(channel, rank, round)))
            return false;
        if (unlikely(channel->peers[rank].kind >= RENDEZVOUS_WILLING)) {
            decline_rendezvous(coll);
            return false;
        }
    }
    return true;
}

bool node_coll_collect(struct node_coll *coll, size_t round, int from, int to)
{
    struct channel *channel = coll->channel;
    uint64_t number = channel->round + round, unusual = 0;

    for (int polls = coll->spin_polls;; polls--) {
        unusual = poll_flags(channel, number, from, to);
        if (unusual >> FLAG_ROUND_SHIFT == 0)
            break;
        if (polls == 0)
            return false;
        cpu_relax();
    }
    if (unusual != 0 && !record_messages(coll, number, from, to))
        return false;
    if (to - from == channel->size)
        node_coll_saw_all(coll, round);
    return true;
}

bool node_coll_check_size(struct node_coll *coll, int sender, size_t sent, int receiver,
                          size_t expected)
{
    const struct channel_peer *peers = coll->channel->peers;

    return sent == expected || node_coll_check(coll, fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT,
                                                          peers[sender].comm_rank, sent,
                                                          peers[receiver].comm_rank, expected));
}

char *node_coll_scratch(struct node_coll *coll, size_t bytes)
{
    if (!coll->scratch)
        coll->scratch = scratch_take(bytes);
    if (!coll->scratch)
        coll->status = TUTTI_ERR_NO_MEMORY;
    return coll->scratch ? coll->scratch->data : NULL;
}

void node_coll_deliver(const struct node_coll *coll, const struct view *to, size_t offset,
                       size_t bytes, const void *from)
{
    if (!coll->bypass || bytes == 0)
        view_write(to, offset, bytes, from);
    else
        copy_bypassing_cache(to->base + offset, from, bytes);
}

static void release(struct node_coll *coll, uint64_t last_round)
{
    struct channel *channel = coll->channel;

    if (channel->staging != NO_STAGING)
        node_rank_give_staging(channel->node_rank, channel->staging, last_round);
    channel->staging = NO_STAGING;
    if (coll->scratch)
        scratch_give(coll->scratch);
    coll->scratch = NULL;
    if (unlikely(coll->gpu != NULL))
        gpu_coll_release(coll);
    if (unlikely(coll->incoming || coll->outgoing || coll->pieces))
        node_coll_end_gets(coll);
}

bool node_coll_finish(struct node_coll *coll, size_t rounds)
{
    struct channel *channel = coll->channel;

    channel->round += rounds;
    channel_consume(channel, channel->round - 1);
    if (coll->first_posted && coll->rendezvous == MESSAGE_DATA && !coll->exposed)
        channel_expect(channel, coll->message_bytes);
    release(coll, channel->round - 1);
    return true;
}

bool node_coll_abandon(struct node_coll *coll)
{
    channel_spread_failure(coll->channel);
    if (coll->gpu && !gpu_coll_abandon(coll))
        return false;
    if (coll->exposed)
        channel_revoke(coll->channel);
    release(coll, UINT64_MAX);
    return true;
}

/* A collective on GPU buffers that goes on here has its staging buffer already. */
static bool start_path(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    if (coll->message_bytes > CELL_PAYLOAD && channel->staging == NO_STAGING &&
        !channel_acquire_staging(channel))
        return false;
    channel_publish_staging(channel, true);
    coll->path = "shm";
    count_bytes(&channel->shm_bytes, coll->call->output.whole.bytes);
    return node_coll_enter(coll, coll->copying);
}

bool node_coll_stay_failed(struct node_coll *coll)
{
    return coll->status == TUTTI_OK;
}

static bool run_alone(struct node_coll *coll)
{
    const struct call *call = coll->call;

    if (call->output.whole.bytes == 0)
        return true;
    struct view from = call_input_for(call, 0), to = call_output_from(call, 0);
    return node_coll_check(coll, view_copy(&to, &from));
}

void node_coll_start(struct node_coll *coll, struct channel *channel, const struct call *call)
{
    const struct view *output = &call->output.whole;

    *coll =
        (struct node_coll){.channel = channel, .call = call, .phase = start_path, .path = "none"};
    if (unlikely(call->queue != NULL) && call->collective != BARRIER && !call_is_empty(call) &&
        gpu_coll_start(coll))
        return;
    if (channel->size == 1 || call_is_empty(call)) {
        coll->phase = run_alone;
        return;
    }
    coll->bypass = output->bytes > channel->node_rank->tuning.bypass_bytes && view_is_plain(output);
    if (call->collective == BARRIER) {
        prepare_tree(coll);
        return;
    }
    if (collective_is(call->collective, REDUCES))
        prepare_reduction(coll);
    else
        prepare_move(coll);
}
