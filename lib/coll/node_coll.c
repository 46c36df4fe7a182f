/* What all stages share: getting a lane, choosing between direct and copying paths, and messages.
 *
 * A rank whose buffers allow a direct path posts an offer in the first round, and any other rank
 * starts copying at once. The direct path is taken if all ranks offer it. A rank that sees anything
 * else replaces its offer with data. So ranks may differ in memory and layout at no cost to those
 * that do not.
 */
#include "coll/node_coll.h"

#include "base/error.h"
#include "coll/gpu/gpu.h"

size_t whole_elements(size_t bytes, size_t element)
{
    size_t common = min_size(element & -element, CACHE_LINE);
    size_t lines = element / common * CACHE_LINE;

    return bytes - bytes % (bytes >= lines ? lines : element);
}

static inline bool note(struct stage *stage, uint64_t round, int rank, uint64_t flag)
{
    struct channel *channel = stage->channel;
    const struct cell *cell = &channel->peers[rank].slot->cells[round % CELLS];
    size_t spot = flag >> FLAG_SPOT_SHIFT & FLAG_SPOT_MASK;

    if (unlikely(atomic_load_explicit(&cell->signature, memory_order_relaxed) !=
                 channel->signature))
        return stage_check(stage, fail(TUTTI_ERR_MISMATCH, "the ranks' calls differ"));
    channel->peers[rank].kind = (enum message_kind)(flag & FLAG_KIND_MASK);
    channel->messages[rank] = channel_place(channel, rank, round, spot);
    return true;
}

bool stage_peek(struct stage *stage, size_t round, int rank)
{
    uint64_t number = stage->channel->round + round;
    uint64_t flag = channel_flag(stage->channel, rank, number);

    return flag >> FLAG_ROUND_SHIFT == number && note(stage, number, rank, flag);
}

void stage_saw_all(struct stage *stage, size_t round)
{
    struct channel *channel = stage->channel;

    channel->floor = max_size(channel->floor, channel->round + max_size(round, 1) - 2);
}

/* A rank that only reads posts nothing, unless a peer's offer needs an answer. */
static void decline(struct stage *stage)
{
    if (!stage->first_posted && stage_claim(stage, 0, 0))
        stage_post(stage, 0, 0, MESSAGE_DATA);
}

/* One look at all flags, with no branch on any, so that the cache misses overlap. It notes each
 * message as data in a cell, and returns the bits in which a flag says otherwise. A signature that
 * differs sets the lowest. */
static inline uint64_t look(struct channel *channel, uint64_t round, int from, int to)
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

static bool note_all(struct stage *stage, uint64_t round, int from, int to)
{
    struct channel *channel = stage->channel;

    for (int rank = from; rank < to; rank++) {
        if (rank == channel->rank)
            continue;
        if (!note(stage, round, rank, channel_flag(channel, rank, round)))
            return false;
        if (unlikely(channel->peers[rank].kind >= OFFER_ANY)) {
            decline(stage);
            return false;
        }
    }
    return true;
}

bool stage_collect(struct stage *stage, size_t round, int from, int to)
{
    struct channel *channel = stage->channel;
    uint64_t number = channel->round + round, unusual = 0;

    for (int looks = stage->patience;; looks--) {
        unusual = look(channel, number, from, to);
        if (unusual >> FLAG_ROUND_SHIFT == 0)
            break;
        if (looks == 0)
            return false;
        cpu_relax();
    }
    if (unusual != 0 && !note_all(stage, number, from, to))
        return false;
    if (to - from == channel->size)
        stage_saw_all(stage, round);
    return true;
}

bool stage_check_size(struct stage *stage, int sender, size_t sent, int receiver, size_t expected)
{
    const struct channel_peer *peers = stage->channel->peers;

    return sent == expected || stage_check(stage, fail(TUTTI_ERR_MISMATCH, SIZE_MISMATCH_FORMAT,
                                                       peers[sender].comm_rank, sent,
                                                       peers[receiver].comm_rank, expected));
}

char *stage_scratch(struct stage *stage, size_t bytes)
{
    if (!stage->scratch)
        stage->scratch = scratch_take(bytes);
    if (!stage->scratch)
        stage->status = TUTTI_ERR_NO_MEMORY;
    return stage->scratch ? stage->scratch->data : NULL;
}

bool stage_deliver(struct stage *stage, const struct view *to, size_t offset, size_t bytes,
                   const void *from)
{
    if (!stage->bypass || bytes == 0)
        return stage_check(stage, view_write(to, offset, bytes, from));
    copy_bypassing_cache(to->base + offset, from, bytes);
    return true;
}

static void release(struct stage *stage, uint64_t last_round)
{
    struct channel *channel = stage->channel;

    if (channel->lane != NO_LANE)
        seat_give_lane(channel->seat, channel->lane, last_round);
    channel->lane = NO_LANE;
    if (stage->scratch)
        scratch_give(stage->scratch);
    stage->scratch = NULL;
    if (stage->gpu)
        gpu_release(stage);
    if (unlikely(stage->incoming || stage->outgoing))
        stage_end_pulls(stage);
}

bool stage_finish(struct stage *stage, size_t rounds)
{
    struct channel *channel = stage->channel;

    channel->round += rounds;
    channel_consume(channel, channel->round - 1);
    if (stage->first_posted && stage->offer == MESSAGE_DATA)
        channel_expect(channel, stage->message_bytes);
    release(stage, channel->round - 1);
    return true;
}

bool stage_abandon(struct stage *stage)
{
    channel_spread_failure(stage->channel);
    if (stage->gpu) {
        gpu_quiesce(stage);
        if (channel_writer(stage->channel) >= 0)
            return false;
    }
    if (stage->lent)
        channel_revoke(stage->channel);
    release(stage, UINT64_MAX);
    return true;
}

static bool start_copying(struct stage *stage)
{
    const struct call *call = stage->call;
    int device = call_device(call);

    if (unlikely(stage->gpu != NULL))
        gpu_release(stage);
    if (unlikely(device != HOST) && stage->message_bytes > CELL_PAYLOAD)
        segment_pin(stage->channel->seat->segment, device);
    stage->path = device == HOST ? "shm" : "shm-staged";
    count_bytes(&stage->channel->shm_bytes, call->output.whole.bytes);
    return stage_enter(stage, stage->copying);
}

static bool await_offers(struct stage *stage)
{
    struct channel *channel = stage->channel;
    enum message_kind agreed = stage->offer;
    bool all_here = true;

    for (int rank = 0; rank < channel->size; rank++) {
        if (!stage_peek(stage, 0, rank) || channel->peers[rank].kind == OFFER_STREAM) {
            all_here = false;
            continue;
        }
        enum message_kind kind = channel->peers[rank].kind;
        if (agreed == OFFER_ANY && kind >= OFFER_ANY)
            agreed = kind;
        if (kind != agreed && kind != OFFER_ANY)
            return stage->status == TUTTI_OK && start_copying(stage);
    }
    if (!all_here)
        return false;
    stage_saw_all(stage, 0);
    if (agreed == OFFER_ANY)
        return stage_finish(stage, 1);
    return stage_enter(stage, agreed == OFFER_HOST ? reduce_by_pulling : gpu_start);
}

static size_t offer_bytes(const struct stage *stage)
{
    return stage->offer == OFFER_HOST ? HOST_OFFER_BYTES : gpu_offer_bytes(stage);
}

static bool post_offer(struct stage *stage)
{
    size_t bytes = offer_bytes(stage);
    bool renews = stage->offer != OFFER_HOST && bytes <= CELL_PAYLOAD;
    char *message = stage_claim(stage, 0, renews ? 0 : bytes);

    if (!message)
        return false;
    stage->lent = stage->offer == OFFER_HOST;
    if (stage->offer == OFFER_HOST)
        write_host_offer(stage, message);
    else if (!(renews ? gpu_renew_offer(stage, message, bytes) : gpu_write_offer(stage, message)))
        return start_copying(stage);
    stage_post(stage, 0, bytes, stage->offer);
    return stage_enter(stage, await_offers);
}

static bool equip(struct stage *stage)
{
    bool offers = stage->offer != MESSAGE_DATA;
    bool needs_lane =
        stage->message_bytes > CELL_PAYLOAD || (offers && offer_bytes(stage) > CELL_PAYLOAD);

    if (needs_lane && !channel_equip(stage->channel))
        return false;
    channel_stand(stage->channel, true);
    return offers ? stage_enter(stage, post_offer) : start_copying(stage);
}

bool stage_fall_back(struct stage *stage, size_t rounds)
{
    stage_finish(stage, rounds);
    stage->offer = MESSAGE_DATA;
    stage->first_posted = false;
    return stage_enter(stage, equip);
}

static bool run_alone(struct stage *stage)
{
    const struct call *call = stage->call;

    if (call->output.whole.bytes == 0)
        return true;
    struct view from = call_input_for(call, 0), to = call_output_from(call, 0);
    return stage_check(stage, view_copy(&to, &from));
}

void stage_start(struct stage *stage, struct channel *channel, const struct call *call)
{
    const struct view *output = &call->output.whole;

    *stage = (struct stage){.channel = channel, .call = call, .phase = equip, .path = "none"};
    if (channel->size == 1 || call_is_empty(call)) {
        stage->phase = run_alone;
        return;
    }
    stage->bypass = output->bytes > channel->seat->tuning.bypass_bytes && view_is_plain(output);
    if (call->collective == BARRIER) {
        prepare_tree(stage);
        return;
    }
    if (collective_is(call->collective, REDUCES))
        prepare_reduction(stage);
    else
        prepare_move(stage);
    if (unlikely(device_present))
        gpu_consider(stage);
}
