/* Implements barriers, and small allreduces among more than `fan_in` ranks.
 *
 * At each level a rank reads one message from each of up to `fan_in` neighbouring blocks of ranks,
 * and so learns the result of a block that many times larger. Blocks are aligned powers of two,
 * which makes each result a subtree of the fixed order.
 */
#include "coll/node_coll.h"

/* Returns the number of ranks in a block at the start of `level`. */
static int block_size(const struct node_coll *coll, size_t level)
{
    int size = 1;

    while (level-- > 0)
        size *= coll->channel->node_rank->tuning.fan_in;
    return size;
}

/* Puts one message of each block into `messages`, in order. Returns the number of blocks, or 0 if a
 * message is missing. Each rank reads a different member of a block, which spreads the readers over
 * cache lines. */
static int collect_blocks(struct node_coll *coll, size_t level)
{
    struct channel *channel = coll->channel;
    int block = block_size(coll, level), span = block * channel->node_rank->tuning.fan_in;
    int from = channel->rank / span * span;
    int to = from + span < channel->size ? from + span : channel->size;
    int count = 0;

    if (level == 0 && !node_coll_collect(coll, 0, from, to))
        return 0;
    for (int start = from; start < to; start += block) {
        int rank = start + channel->rank % block % (to - start);

        if ((level > 0 || rank == channel->rank) && !node_coll_peek(coll, level, rank))
            return 0;
        channel->messages[count++] = channel->messages[rank];
    }
    return count;
}

static bool combine(struct node_coll *coll, size_t level, int operands, char *result)
{
    const struct call *call = coll->call;
    unsigned from = level == 0 ? call->form & FROM_PARTIAL : FROM_PARTIAL;
    unsigned to = level + 1 == coll->rounds ? call->form & TO_PARTIAL : TO_PARTIAL;
    struct reduce_job job = {
        .inputs = coll->channel->messages,
        .operands = operands,
        .form = from | to,
        .divisor = coll->channel->size,
        .count = call->input.whole.bytes / call->element_bytes,
    };

    job.output = result;
    return node_coll_check(coll, reduce(call->reducer, &job));
}

static bool run_tree(struct node_coll *coll)
{
    const struct call *call = coll->call;
    size_t bytes = call->input.whole.bytes;
    alignas(CACHE_LINE) char result[CELL_PAYLOAD];

    if (coll->posted == 0) {
        char *message = node_coll_claim(coll, 0, bytes);

        if (!message)
            return false;
        view_read(&call->input.whole, 0, bytes, message);
        node_coll_post(coll, coll->posted++, 0, MESSAGE_DATA);
    }
    for (; coll->read < coll->rounds; coll->read++) {
        size_t level = coll->read;
        bool last = level + 1 == coll->rounds;
        char *next = last ? result : node_coll_claim(coll, level + 1, 0);
        int operands = next ? collect_blocks(coll, level) : 0;

        if (operands == 0 || (bytes > 0 && !combine(coll, level, operands, next)))
            return false;
        if (last) {
            node_coll_deliver(coll, &call->output.whole, 0, bytes, result);
        } else {
            node_coll_post(coll, level + 1, 0, MESSAGE_DATA);
            node_coll_consume(coll, level);
        }
    }
    node_coll_saw_all(coll, 0);
    return node_coll_finish(coll, coll->rounds);
}

void prepare_tree(struct node_coll *coll)
{
    coll->copying = run_tree;
    coll->rounds = 1;
    while (block_size(coll, coll->rounds) < coll->channel->size)
        coll->rounds++;
}
