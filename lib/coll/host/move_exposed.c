/* Moves data without staging it: a writer exposes its buffer, and each reader copies its block from
 * there. */
#include "coll/host/move.h"
#include "shm/exposed.h"
#include "shm/thresholds.h"

/* Many readers that get from one process contend for the lock of its page table. So a scatter's
 * root that exposes its blocks also stages the first bytes of each (its head) meanwhile, in the
 * second round. Where sizes are equal, readers expect that round only if a block takes two
 * pieces. */
static size_t head_bytes(const struct node_coll *coll)
{
    enum { MIN_RANKS = 4, MAX_BLOCK_TO_HEAD_RATIO = 16 };
    size_t bytes = coll->call->input.block_bytes;

    if (!is(coll, FROM_ROOT) || !is(coll, SPLIT_INPUT) || coll->channel->size < MIN_RANKS ||
        bytes <= (is(coll, PRIVATE_SIZES) ? SMALLEST_PIECE : max_size(SMALLEST_PIECE, coll->width)))
        return 0;
    size_t room = coll->channel->chunk / block_count(coll);
    return bytes > MAX_BLOCK_TO_HEAD_RATIO * room
               ? 0
               : min_size(bytes / 2, room) / CACHE_LINE * CACHE_LINE;
}

/* Staging is faster where one copy serves many readers, and where a writer's copy runs beside its
 * only reader's. That leaves writers with a block for each of several readers; a scatter's root,
 * which has its own block to copy meanwhile; and an allgather among a few, unless its output is far
 * too large for the cache, which the kernel cannot bypass. */
static bool single_copy_wins(const struct node_coll *coll, const struct node_tuning *tuning)
{
    const struct call *call = coll->call;
    size_t bytes = call->input.block_bytes;
    int ranks = coll->channel->size;

    if (is(coll, SPLIT_INPUT))
        return bytes + 2 * coll->head >= tuning->pull_move_bytes &&
               (ranks > 2 || is(coll, FROM_ROOT));
    return !is(coll, FROM_ROOT | TO_ROOT) && ranks > 2 && ranks <= FEW_RANKS &&
           bytes / GET_ALLGATHER_FACTOR >= tuning->pull_move_bytes &&
           call->output.whole.bytes / GET_ALLGATHER_FACTOR <= tuning->bypass_bytes;
}

static bool blocks_are_shared(const struct node_coll *coll)
{
    const struct buffer *input = &coll->call->input;
    const struct node_rank *own = coll->channel->node_rank;

    if (!input->blocks)
        return exposed_is_shared(own, input->whole.base, input->whole.bytes);

    uintptr_t start = UINTPTR_MAX, end = 0;
    for (const struct view *block = input->blocks; block < input->blocks + input->block_count;
         block++) {
        if (block->bytes > 0) {
            start = min_size(start, (uintptr_t)block->base);
            end = max_size(end, (uintptr_t)block->base + block->bytes);
        }
    }
    return exposed_is_shared(own, (const void *)start, end - start);
}

void choose_to_expose_blocks(struct node_coll *coll)
{
    const struct call *call = coll->call;
    const struct node_tuning *tuning = &coll->channel->node_rank->tuning;

    if (!view_is_plain(&call->input.whole) ||
        (call->in_place && is(coll, SPLIT_INPUT) && is(coll, SPLIT_OUTPUT)))
        return;
    if (node_coll_wants_zero_copy(coll) && blocks_are_shared(coll)) {
        coll->exposure = ZERO_COPY;
        return;
    }
    coll->head = head_bytes(coll);
    if (tuning->single_copy == SWITCH_AUTO ? single_copy_wins(coll, tuning)
                                           : tuning->single_copy == SWITCH_ON)
        coll->exposure = SINGLE_COPY;
}

void post_heads(struct node_coll *coll, char *message)
{
    for (size_t index = 0; index < block_count(coll); index++) {
        struct view block = outgoing_block(coll, index);

        node_coll_fill(coll, &block, 0, min_size(block.bytes, coll->head),
                       message + index * coll->head);
    }
    node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
}

static bool get_block(struct node_coll *coll, int rank, const struct view *to, uint64_t address)
{
    const struct channel *channel = coll->channel;
    const char *mapped = coll->incoming ? NULL : node_coll_map(coll, rank, address, to->bytes);

    if (mapped) {
        coll->got = 0;
        node_coll_deliver(coll, to, 0, to->bytes, mapped);
        return true;
    }
    if (view_is_plain(to))
        return node_coll_get(coll, rank, to->base, address, to->bytes);

    char *bounce = node_coll_scratch(coll, channel->chunk);
    for (; bounce && coll->got < to->bytes; coll->got += channel->chunk) {
        size_t bytes = piece_length(to->bytes, coll->got, channel->chunk);

        if (!node_coll_get(coll, rank, bounce, address + coll->got, bytes))
            return false;
        view_write(to, coll->got, bytes, bounce);
    }
    coll->got = 0;
    return bounce != NULL;
}

bool get_tail(struct node_coll *coll, int rank, const struct view *to)
{
    const struct move_header *header = coll->channel->messages[rank];
    size_t head = min_size(header->room, to->bytes);
    struct view tail = view_slice(to, head, to->bytes - head);
    uint64_t address = 0;

    memcpy(&address, incoming_entry(coll, rank)->content, sizeof address);
    if (tail.bytes > 0 && !get_block(coll, rank, &tail, address + head))
        return false;
    coll->head = header->room;
    return true;
}
