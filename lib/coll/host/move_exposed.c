/* Moves by single copy: a writer lends its buffer, and its readers pull their blocks. */
#include "coll/host/move.h"
#include "shm/thresholds.h"

/* Many readers that pull from one process queue for the lock of its page table. So a scatter's root
 * that lends its blocks stages the head of each meanwhile, in the second round. Where sizes are
 * equal, readers count on that round only if a block takes two pieces. */
size_t head_bytes(const struct stage *stage)
{
    enum { CROWD = 4, LARGEST_SHARE = 16 };
    size_t bytes = stage->call->input.block_bytes;

    if (!is(stage, FROM_ROOT) || !is(stage, SPLIT_INPUT) || stage->channel->size < CROWD ||
        bytes <=
            (is(stage, PRIVATE_SIZES) ? SMALLEST_PIECE : max_size(SMALLEST_PIECE, stage->width)))
        return 0;
    size_t room = stage->channel->chunk / block_count(stage);
    return bytes > LARGEST_SHARE * room ? 0 : min_size(bytes / 2, room) / CACHE_LINE * CACHE_LINE;
}

/* Staging wins where one copy serves many readers, and where a writer's copy runs beside its only
 * reader's. That leaves writers with a block for each of several readers; a scatter's root, which
 * has its own block to copy meanwhile; and an allgather among a few, unless its output is far too
 * large for the cache, which the kernel cannot bypass. */
static bool lending_wins(const struct stage *stage, const struct node_tuning *tuning)
{
    const struct call *call = stage->call;
    size_t bytes = call->input.block_bytes;
    int ranks = stage->channel->size;

    if (is(stage, SPLIT_INPUT))
        return bytes + 2 * stage->head >= tuning->pull_move_bytes &&
               (ranks > 2 || is(stage, FROM_ROOT));
    return !is(stage, FROM_ROOT | TO_ROOT) && ranks > 2 && ranks <= FEW_RANKS &&
           bytes / PULL_ALLGATHER_FACTOR >= tuning->pull_move_bytes &&
           call->output.whole.bytes / PULL_ALLGATHER_FACTOR <= tuning->bypass_bytes;
}

bool lends_buffer(const struct stage *stage)
{
    const struct call *call = stage->call;
    const struct node_tuning *tuning = &stage->channel->seat->tuning;

    if (tuning->single_copy == SWITCH_OFF ||
        (tuning->single_copy == SWITCH_AUTO && !lending_wins(stage, tuning)))
        return false;
    return writes(stage) && view_is_plain(&call->input.whole) &&
           !(call->in_place && is(stage, SPLIT_INPUT) && is(stage, SPLIT_OUTPUT));
}

bool post_heads(struct stage *stage, char *message)
{
    for (size_t index = 0; index < block_count(stage); index++) {
        struct view block = outgoing_block(stage, index);

        if (!stage_fill(stage, &block, 0, min_size(block.bytes, stage->head),
                        message + index * stage->head))
            return false;
    }
    stage_post(stage, stage->posted++, stage->message_bytes, MESSAGE_DATA);
    return true;
}

static bool pull_block(struct stage *stage, int rank, const struct view *to, uint64_t address)
{
    const struct channel *channel = stage->channel;

    stage->path = "single-copy";
    if (view_is_plain(to))
        return stage_pull(stage, rank, to->base, address, to->bytes);

    char *bounce = stage_scratch(stage, channel->chunk);
    for (; bounce && stage->pulled < to->bytes; stage->pulled += channel->chunk) {
        size_t bytes = piece_length(to->bytes, stage->pulled, channel->chunk);

        if (!stage_pull(stage, rank, bounce, address + stage->pulled, bytes) ||
            !stage_check(stage, view_write(to, stage->pulled, bytes, bounce)))
            return false;
    }
    stage->pulled = 0;
    return bounce != NULL;
}

bool pull_tail(struct stage *stage, int rank, const struct view *to)
{
    const struct manifest *manifest = stage->channel->messages[rank];
    size_t head = min_size(manifest->room, to->bytes);
    struct view tail = view_slice(to, head, to->bytes - head);
    uint64_t address = 0;

    memcpy(&address, incoming_entry(stage, rank)->content, sizeof address);
    if (tail.bytes > 0 && !pull_block(stage, rank, &tail, address + head))
        return false;
    stage->head = manifest->room;
    return true;
}
