/* Small blocks in plain memory, which is most calls: one round, in few instructions. */
#include "data/copy.h"
#include "coll/host/move.h"
#include "shm/thresholds.h"

static bool post_equal(struct stage *stage)
{
    const struct view *input = &stage->call->input.whole;
    char *message = stage_claim(stage, 0, stage->message_bytes);
    size_t before = is(stage, SPLIT_INPUT) ? stage->channel->rank * stage->width : input->bytes;

    if (!message)
        return false;
    if (before > 0)
        copy_short(message, input->base, before);
    if (before < stage->message_bytes)
        copy_short(message + before, input->base + before + stage->width,
                   stage->message_bytes - before);
    stage_post(stage, stage->posted++, stage->message_bytes, MESSAGE_DATA);
    return true;
}

/* Done while the peers' messages are under way. */
static inline void copy_own_quickly(const struct stage *stage)
{
    const struct call *call = stage->call;
    int self = stage->channel->rank;

    if (call->input.whole.bytes == 0 || call->output.whole.bytes == 0)
        return;
    struct view from = call_input_for(call, self), to = call_output_from(call, self);
    if (to.bytes > 0 && to.base != from.base)
        copy_short(to.base, from.base, to.bytes);
}

static bool read_equal(struct stage *stage)
{
    const struct channel *channel = stage->channel;
    char *output = stage->call->output.whole.base;
    size_t bytes = stage->width;
    int from = 0, to = 0;

    sources(stage, &from, &to);
    if (!stage_collect(stage, 0, from, to))
        return false;
    for (int rank = from; rank < to; rank++, output += bytes)
        if (rank != channel->rank)
            copy_short(output,
                       (const char *)channel->messages[rank] + incoming_index(stage, rank) * bytes,
                       bytes);
    return stage_finish(stage, 1);
}

static bool move_equal(struct stage *stage)
{
    if (stage->message_bytes > 0 && !post_equal(stage))
        return false;
    copy_own_quickly(stage);
    return reads(stage) ? stage_enter(stage, read_equal) : stage_finish(stage, 1);
}

/* An allgather whose blocks vary. Each message is its writer's block, and an empty one is posted
 * too. */
static bool read_varying(struct stage *stage)
{
    const struct channel *channel = stage->channel;
    const struct view *blocks = stage->call->output.blocks;

    if (!stage_collect(stage, 0, 0, channel->size))
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        if (rank != channel->rank && blocks[rank].bytes > 0)
            copy_short(blocks[rank].base, channel->messages[rank], blocks[rank].bytes);
    return stage_finish(stage, 1);
}

static bool move_varying(struct stage *stage)
{
    if (!post_equal(stage))
        return false;
    copy_own_quickly(stage);
    return stage_enter(stage, read_varying);
}

static bool post_private(struct stage *stage)
{
    const struct buffer *input = &stage->call->input;
    const struct view *block = is(stage, SPLIT_INPUT) ? input->blocks : &input->whole;
    struct manifest *manifest = (struct manifest *)stage_claim(stage, 0, stage->message_bytes);
    size_t stride = own_stride(stage), count = block_count(stage);
    size_t own = is(stage, SPLIT_INPUT) ? (size_t)stage->channel->rank : count;

    if (!manifest)
        return false;
    for (size_t index = 0; index < count; index++, block++) {
        struct entry *entry = entry_at(manifest, index, stride);

        block += index == own;
        entry->bytes = block->bytes;
        if (block->bytes > 0)
            copy_short(entry->content, block->base, block->bytes);
    }
    *manifest = (struct manifest){.rounds = 1, .room = (uint32_t)stride};
    stage_post(stage, stage->posted++, stage->message_bytes, MESSAGE_DATA);
    return true;
}

static bool go_the_general_way(struct stage *stage)
{
    prepare_move_in_pieces(stage);
    return stage_enter(stage, move_in_pieces);
}

/* If a peer has larger blocks, or sizes disagree, the general way takes over. */
static bool read_private(struct stage *stage)
{
    const struct channel *channel = stage->channel;
    const struct buffer *output = &stage->call->output;
    const void **messages = channel->messages;
    int self = channel->rank, size = channel->size, from = 0, to = 0;
    bool unusual = false;

    if (!collect_manifests(stage))
        return false;
    for (int rank = 0; rank < size; rank++)
        if (has_manifest(stage, rank))
            unusual |= ((const struct manifest *)messages[rank])->rounds > 1 ||
                       channel->peers[rank].kind != MESSAGE_DATA;
    if (unlikely(unusual))
        return go_the_general_way(stage);

    if (reads(stage))
        sources(stage, &from, &to);
    for (int rank = from; rank < to; rank++) {
        if (rank == self)
            continue;
        const struct manifest *manifest = messages[rank];
        const struct entry *entry = entry_at(manifest, incoming_index(stage, rank), manifest->room);

        unusual |= entry->bytes != (output->blocks ? &output->blocks[rank] : &output->whole)->bytes;
        messages[rank] = entry->content;
    }
    if (unlikely(unusual))
        return go_the_general_way(stage);

    for (int rank = from; rank < to; rank++) {
        const struct view *block = output->blocks ? &output->blocks[rank] : &output->whole;

        if (rank != self && block->bytes > 0)
            copy_short(block->base, messages[rank], block->bytes);
    }
    return stage_finish(stage, 1);
}

static bool move_private(struct stage *stage)
{
    if (stage->message_bytes > 0 && !post_private(stage))
        return false;
    copy_own_quickly(stage);
    return stage_enter(stage, read_private);
}

/* Where sizes are equal, this also tells that no peer lends its buffer. */
static bool is_small(const struct stage *stage, size_t bytes)
{
    const struct node_tuning *tuning = &stage->channel->seat->tuning;

    return bytes <= SMALL_BLOCK && bytes < tuning->pull_move_bytes &&
           tuning->single_copy != SWITCH_ON && view_is_plain(&stage->call->input.whole) &&
           view_is_plain(&stage->call->output.whole);
}

/* Whether the input, as it lies, is the message that the general way would write. */
static bool is_one_message(const struct stage *stage, size_t bytes)
{
    return !is(stage, VARIES) && !stage->call->input.blocks && !stage->call->output.blocks &&
           (!is(stage, SPLIT_INPUT) || bytes % sizeof(uint64_t) == 0) &&
           bytes * block_count(stage) <= stage->channel->chunk / 2;
}

bool stage_can_post(struct channel *channel, const struct call *call)
{
    enum { LOOKS = 256 };
    bool listed = collective_is(call->collective, PRIVATE_SIZES);
    size_t blocks = collective_is(call->collective, SPLIT_INPUT) ? (size_t)channel->size - 1 : 1;
    size_t block = round_up(call->input.block_bytes, sizeof(uint64_t));
    size_t bytes =
        listed ? sizeof(struct manifest) + blocks * (sizeof(struct entry) + block) : blocks * block;

    if (bytes > CELL_PAYLOAD && !channel_has_lane(channel))
        return false;
    for (int looks = 0; !channel_all_consumed(channel, channel->round - CELLS); looks++) {
        if (looks == LOOKS || channel->seat->tuning.crowded)
            return false;
        cpu_relax();
    }
    return true;
}

void prepare_move(struct stage *stage)
{
    size_t bytes = call_largest_block(stage->call);
    bool small = is_small(stage, bytes);

    if (small && is_one_message(stage, bytes)) {
        stage->copying = move_equal;
        stage->width = bytes;
        stage->rounds = 1;
        stage->message_bytes = writes(stage) ? bytes * block_count(stage) : 0;
        return;
    }
    if (small && stage->call->collective == ALLGATHERV) {
        stage->copying = move_varying;
        stage->width = bytes;
        stage->rounds = 1;
        stage->message_bytes = stage->call->input.whole.bytes;
        return;
    }
    if (small && is(stage, PRIVATE_SIZES) &&
        manifest_bytes(stage, bytes) <= stage->channel->chunk / 2) {
        stage->copying = move_private;
        stage->width = round_up(bytes, sizeof(uint64_t));
        stage->message_bytes = writes(stage) ? manifest_bytes(stage, own_stride(stage)) : 0;
        return;
    }
    prepare_move_in_pieces(stage);
}
