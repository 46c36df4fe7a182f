/* Barriers, and small allreduces among more ranks than one scan of flags should cover.
 *
 * At each level a rank reads one message from each of up to `fan_in` neighbouring blocks of ranks,
 * and so learns the result of a block that many times larger. Blocks are aligned powers of two,
 * which makes each result a subtree of the fixed order.
 */
#include "coll/node_coll.h"

/* The ranks in a block at the start of `level`. */
static int block_size(const struct stage *stage, size_t level)
{
    int size = 1;

    while (level-- > 0)
        size *= stage->channel->seat->tuning.fan_in;
    return size;
}

/* Returns how many blocks have been read, their messages in order, or 0 if one is missing. Each
 * rank asks a different member of a block, which spreads the readers of a cache line. */
static int collect_blocks(struct stage *stage, size_t level)
{
    struct channel *channel = stage->channel;
    int block = block_size(stage, level), span = block * channel->seat->tuning.fan_in;
    int from = channel->rank / span * span;
    int to = from + span < channel->size ? from + span : channel->size;
    int count = 0;

    if (level == 0 && !stage_collect(stage, 0, from, to))
        return 0;
    for (int start = from; start < to; start += block) {
        int rank = start + channel->rank % block % (to - start);

        if ((level > 0 || rank == channel->rank) && !stage_peek(stage, level, rank))
            return 0;
        channel->messages[count++] = channel->messages[rank];
    }
    return count;
}

static bool combine(struct stage *stage, size_t level, int operands, char *result)
{
    const struct call *call = stage->call;
    unsigned from = level == 0 ? call->form & FROM_PARTIAL : FROM_PARTIAL;
    unsigned to = level + 1 == stage->rounds ? call->form & TO_PARTIAL : TO_PARTIAL;
    struct reduce_job job = {
        .inputs = stage->channel->messages,
        .operands = operands,
        .form = from | to,
        .divisor = stage->channel->size,
        .count = call->input.whole.bytes / call->element_bytes,
    };

    job.output = result;
    return stage_check(stage, reduce(call->reducer, &job));
}

static bool climb(struct stage *stage)
{
    const struct call *call = stage->call;
    size_t bytes = call->input.whole.bytes;
    alignas(CACHE_LINE) char result[CELL_PAYLOAD];

    if (stage->posted == 0) {
        char *message = stage_claim(stage, 0, bytes);

        if (!message || !stage_check(stage, view_read(&call->input.whole, 0, bytes, message)))
            return false;
        stage_post(stage, stage->posted++, 0, MESSAGE_DATA);
    }
    for (; stage->read < stage->rounds; stage->read++) {
        size_t level = stage->read;
        bool last = level + 1 == stage->rounds;
        char *next = last ? result : stage_claim(stage, level + 1, 0);
        int operands = next ? collect_blocks(stage, level) : 0;

        if (operands == 0 || (bytes > 0 && !combine(stage, level, operands, next)))
            return false;
        if (last && !stage_deliver(stage, &call->output.whole, 0, bytes, result))
            return false;
        if (!last) {
            stage_post(stage, level + 1, 0, MESSAGE_DATA);
            stage_consume(stage, level);
        }
    }
    stage_saw_all(stage, 0);
    return stage_finish(stage, stage->rounds);
}

void prepare_tree(struct stage *stage)
{
    stage->copying = climb;
    stage->rounds = 1;
    while (block_size(stage, stage->rounds) < stage->channel->size)
        stage->rounds++;
}
