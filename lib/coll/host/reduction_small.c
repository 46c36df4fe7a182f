/* Small reductions in plain memory, which is most of them: one round, in few instructions. */
#include "data/copy.h"
#include "coll/host/reduction.h"

static bool post(struct stage *stage)
{
    const struct buffer *input = &stage->call->input;
    char *message = stage_claim(stage, 0, stage->message_bytes);

    if (!message)
        return false;
    if (!input->blocks)
        copy_short(message, input->whole.base, input->whole.bytes);
    for (int rank = 0; input->blocks && rank < stage->channel->size; rank++)
        if (input->blocks[rank].bytes > 0 && rank != stage->channel->rank)
            copy_short(message + rank * stage->width, input->blocks[rank].base,
                       input->blocks[rank].bytes);
    stage_post(stage, stage->posted++, stage->message_bytes, MESSAGE_DATA);
    return true;
}

static bool is_read_by_peers(const struct call *call, int self, int size)
{
    if (call->collective == SCAN || call->collective == EXSCAN)
        return self + 1 < size;
    return call->collective != REDUCE || self != call->root;
}

bool reduce_small(struct stage *stage)
{
    const struct call *call = stage->call;
    int self = stage->channel->rank, size = stage->channel->size;
    int operands = call_operands(call, self, size);
    size_t bytes = call->output.whole.bytes;
    size_t place = collective_is(call->collective, SPLIT_INPUT) ? self * stage->width : 0;

    if (stage->posted == 0 && is_read_by_peers(call, self, size) && !post(stage))
        return false;
    if (bytes == 0)
        return stage_finish(stage, 1);
    if (!stage_collect(stage, 0, 0, operands))
        return false;

    struct reduce_job job = {.output = call->output.whole.base};
    return reduce_messages(stage, place, call_input_for(call, self).base, bytes, &job) &&
           stage_finish(stage, 1);
}
