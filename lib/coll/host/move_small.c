/* Moves small blocks in plain memory, as most calls do, in one round and few instructions. */
#include "coll/host/move.h"
#include "data/copy.h"
#include "shm/thresholds.h"

static bool post_equal(struct node_coll *coll)
{
    const struct view *input = &coll->call->input.whole;
    char *message = node_coll_claim(coll, 0, coll->message_bytes);
    size_t before = is(coll, SPLIT_INPUT) ? coll->channel->rank * coll->width : input->bytes;

    if (!message)
        return false;
    if (before > 0)
        copy_short(message, input->base, before);
    if (before < coll->message_bytes)
        copy_short(message + before, input->base + before + coll->width,
                   coll->message_bytes - before);
    node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
    return true;
}

/* This runs while the peers' messages are in flight. */
static inline void copy_own_small_block(const struct node_coll *coll)
{
    const struct call *call = coll->call;
    int self = coll->channel->rank;

    if (call->input.whole.bytes == 0 || call->output.whole.bytes == 0)
        return;
    struct view from = call_input_for(call, self), to = call_output_from(call, self);
    if (to.bytes > 0 && to.base != from.base)
        copy_short(to.base, from.base, to.bytes);
}

static bool read_equal(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    char *output = coll->call->output.whole.base;
    size_t bytes = coll->width;
    int from = 0, to = 0;

    source_range(coll, &from, &to);
    if (!node_coll_collect(coll, 0, from, to))
        return false;
    channel_saw_first(coll->channel, from, channel->round);
    for (int rank = from; rank < to; rank++, output += bytes)
        if (rank != channel->rank)
            copy_short(output,
                       (const char *)channel->messages[rank] + incoming_index(coll, rank) * bytes,
                       bytes);
    return node_coll_finish(coll, 1);
}

static bool move_equal(struct node_coll *coll)
{
    if (coll->message_bytes > 0 && !post_equal(coll))
        return false;
    copy_own_small_block(coll);
    return reads(coll) ? node_coll_enter(coll, read_equal) : node_coll_finish(coll, 1);
}

/* This serves an allgather whose blocks vary in size. Each message is its writer's block, and an
 * empty one is posted too. */
static bool read_varying(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    const struct view *blocks = coll->call->output.blocks;

    if (!node_coll_collect(coll, 0, 0, channel->size))
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        if (rank != channel->rank && blocks[rank].bytes > 0)
            copy_short(blocks[rank].base, channel->messages[rank], blocks[rank].bytes);
    return node_coll_finish(coll, 1);
}

static bool move_varying(struct node_coll *coll)
{
    if (!post_equal(coll))
        return false;
    copy_own_small_block(coll);
    return node_coll_enter(coll, read_varying);
}

static bool post_private(struct node_coll *coll)
{
    const struct buffer *input = &coll->call->input;
    const struct view *block = is(coll, SPLIT_INPUT) ? input->blocks : &input->whole;
    struct move_header *header =
        (struct move_header *)node_coll_claim(coll, 0, coll->message_bytes);
    size_t stride = own_stride(coll), count = block_count(coll);
    size_t own = is(coll, SPLIT_INPUT) ? (size_t)coll->channel->rank : count;

    if (!header)
        return false;
    for (size_t index = 0; index < count; index++, block++) {
        struct move_entry *entry = entry_at(header, index, stride);

        block += index == own;
        entry->bytes = block->bytes;
        if (block->bytes > 0)
            copy_short(entry->content, block->base, block->bytes);
    }
    *header = (struct move_header){.rounds = 1, .room = (uint32_t)stride};
    node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
    return true;
}

static bool enter_general_path(struct node_coll *coll)
{
    prepare_move_in_pieces(coll);
    return node_coll_enter(coll, move_in_pieces);
}

/* If a peer has larger blocks, or sizes disagree, the general path in move.c takes over. */
static bool read_private(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    const struct buffer *output = &coll->call->output;
    const void **messages = channel->messages;
    int self = channel->rank, size = channel->size, from = 0, to = 0;
    bool unusual = false;

    if (!collect_headers(coll))
        return false;
    for (int rank = 0; rank < size; rank++)
        if (has_header(coll, rank))
            unusual |= ((const struct move_header *)messages[rank])->rounds > 1 ||
                       channel->peers[rank].kind != MESSAGE_DATA;
    if (unlikely(unusual))
        return enter_general_path(coll);

    if (reads(coll))
        source_range(coll, &from, &to);
    for (int rank = from; rank < to; rank++) {
        if (rank == self)
            continue;
        const struct move_header *header = messages[rank];
        const struct move_entry *entry = entry_at(header, incoming_index(coll, rank), header->room);

        unusual |= entry->bytes != (output->blocks ? &output->blocks[rank] : &output->whole)->bytes;
        messages[rank] = entry->content;
    }
    if (unlikely(unusual))
        return enter_general_path(coll);

    for (int rank = from; rank < to; rank++) {
        const struct view *block = output->blocks ? &output->blocks[rank] : &output->whole;

        if (rank != self && block->bytes > 0)
            copy_short(block->base, messages[rank], block->bytes);
    }
    return node_coll_finish(coll, 1);
}

static bool move_private(struct node_coll *coll)
{
    if (coll->message_bytes > 0 && !post_private(coll))
        return false;
    copy_own_small_block(coll);
    return node_coll_enter(coll, read_private);
}

/* Where sizes are equal, true also means that no peer exposes its buffer. */
static bool is_small(const struct node_coll *coll, size_t bytes)
{
    const struct node_tuning *tuning = &coll->channel->node_rank->tuning;

    return bytes <= SMALL_BLOCK && bytes < tuning->pull_move_bytes &&
           tuning->single_copy != SWITCH_ON && view_is_plain(&coll->call->input.whole) &&
           view_is_plain(&coll->call->output.whole);
}

/* Returns whether the input already has the layout of the message that the general path would
 * write. */
static bool is_one_message(const struct node_coll *coll, size_t bytes)
{
    return !is(coll, VARIES) && !coll->call->input.blocks && !coll->call->output.blocks &&
           (!is(coll, SPLIT_INPUT) || bytes % sizeof(uint64_t) == 0) &&
           bytes * block_count(coll) <= coll->channel->chunk / 2;
}

bool node_coll_can_post(struct channel *channel, const struct call *call)
{
    enum { MAX_POLLS = 256 };
    bool has_entries = collective_is(call->collective, PRIVATE_SIZES);
    size_t blocks = collective_is(call->collective, SPLIT_INPUT) ? (size_t)channel->size - 1 : 1;
    size_t block = round_up(call->input.block_bytes, sizeof(uint64_t));
    size_t bytes = has_entries
                       ? sizeof(struct move_header) + blocks * (sizeof(struct move_entry) + block)
                       : blocks * block;

    if (bytes > CELL_PAYLOAD && !channel_has_staging(channel))
        return false;
    for (int polls = 0; !channel_is_known_free(channel, channel->round) &&
                        !channel_is_free(channel, channel->round);
         polls++) {
        if (polls == MAX_POLLS || channel->node_rank->tuning.oversubscribed)
            return false;
        cpu_relax();
    }
    return true;
}

void prepare_move(struct node_coll *coll)
{
    size_t bytes = call_largest_block(coll->call);
    bool small = is_small(coll, bytes);

    coll->only_root_reads = coll->call->collective == GATHER;
    if (small && is_one_message(coll, bytes)) {
        coll->copying = move_equal;
        coll->width = bytes;
        coll->rounds = 1;
        coll->message_bytes = writes(coll) ? bytes * block_count(coll) : 0;
        return;
    }
    if (small && coll->call->collective == ALLGATHERV) {
        coll->copying = move_varying;
        coll->width = bytes;
        coll->rounds = 1;
        coll->message_bytes = coll->call->input.whole.bytes;
        return;
    }
    if (small && is(coll, PRIVATE_SIZES) && header_bytes(coll, bytes) <= coll->channel->chunk / 2) {
        coll->copying = move_private;
        coll->width = round_up(bytes, sizeof(uint64_t));
        coll->message_bytes = writes(coll) ? header_bytes(coll, own_stride(coll)) : 0;
        return;
    }
    prepare_move_in_pieces(coll);
}
