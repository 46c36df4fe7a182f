/* Reduces small buffers in plain memory, as most calls do, in one round and few instructions. */
#include "coll/host/reduction.h"
#include "data/copy.h"

static bool post(struct node_coll *coll)
{
    const struct buffer *input = &coll->call->input;
    char *message = node_coll_claim(coll, 0, coll->message_bytes);

    if (!message)
        return false;
    if (!input->blocks)
        copy_short(message, input->whole.base, input->whole.bytes);
    for (int rank = 0; input->blocks && rank < coll->channel->size; rank++)
        if (input->blocks[rank].bytes > 0 && rank != coll->channel->rank)
            copy_short(message + rank * coll->width, input->blocks[rank].base,
                       input->blocks[rank].bytes);
    node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
    return true;
}

static bool is_read_by_peers(const struct call *call, int self, int size)
{
    if (call->collective == SCAN || call->collective == EXSCAN)
        return self + 1 < size;
    return call->collective != REDUCE || self != call->root;
}

bool reduce_small(struct node_coll *coll)
{
    const struct call *call = coll->call;
    int self = coll->channel->rank, size = coll->channel->size;
    int operands = call_operands(call, self, size);
    size_t bytes = call->output.whole.bytes;
    size_t place = collective_is(call->collective, SPLIT_INPUT) ? self * coll->width : 0;

    if (coll->posted == 0 && is_read_by_peers(call, self, size) && !post(coll))
        return false;
    if (bytes == 0)
        return node_coll_finish(coll, 1);
    if (!node_coll_collect(coll, 0, 0, operands))
        return false;

    struct reduce_job job = {.output = call->output.whole.base};
    return reduce_messages(coll, place, call_input_for(call, self).base, bytes, &job) &&
           node_coll_finish(coll, 1);
}
