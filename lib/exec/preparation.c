#include "exec/preparation.h"

#include "exec/plan_run.h"

/* With fewer, the kernel could cost more in a switch of contexts than it saves. */
enum { FEWEST_SEGMENTS_FOR_GPU = 3 };

/* Each rank gives `bytes`; or only the one at the place `speaker` does, if that is not -1. */
static tutti_status ask(struct preparation *preparation, struct channel *channel, int speaker,
                        const void *answer, size_t bytes)
{
    struct buffer none = {.whole = host_view(NULL, 0), .block_bytes = bytes};
    bool from_all = speaker < 0, speaks = from_all || speaker == channel->rank;

    preparation->answer_bytes = from_all ? bytes * (size_t)channel->size : bytes;
    preparation->answers = scratch_take(preparation->answer_bytes);
    if (!preparation->answers)
        return TUTTI_ERR_NO_MEMORY;
    char *all = preparation->answers->data,
         *own = all + (from_all ? bytes * (size_t)channel->rank : 0);
    struct call *call = &preparation->own_call;
    *call = (struct call){.collective = from_all ? ALLGATHER : BROADCAST,
                          .root = from_all ? 0 : speaker,
                          .in_place = from_all,
                          .input = none,
                          .output = none,
                          .element_bytes = 1};
    if (speaks)
        call->input.whole = host_view(memcpy(own, answer, bytes), bytes);
    if (call_has_output(call, channel->rank))
        call->output.whole = host_view(all, preparation->answer_bytes);
    node_coll_start(&preparation->coll, channel, call);
    return TUTTI_OK;
}

static bool suits_a_kernel(const struct call *call)
{
    return call->input.whole.device != HOST &&
           call->output.whole.device == call->input.whole.device && !call->reducer->finishes &&
           device_can_reduce(call->reducer->basic, call->reducer->op);
}

tutti_status preparation_start(struct preparation *preparation, tutti_comm *comm,
                               const struct call *call, const struct algorithm *algorithm,
                               const struct shape *shape, size_t segments)
{
    tutti_status status = TUTTI_OK;
    struct count_exchange_args exchange_counts =
        algorithm_count_exchange(algorithm, &comm->team, shape);

    preparation->call = call;
    preparation->node_reduced = false;
    if (exchange_counts.counts_per_rank > 0) {
        status = ask(preparation, comm->channel, exchange_counts.root, exchange_counts.counts,
                     (size_t)exchange_counts.counts_per_rank * sizeof *exchange_counts.counts);
        preparation->state = status == TUTTI_OK ? PREPARATION_COUNT_EXCHANGE : PREPARATION_OVER;
    } else if (call->collective == ALLREDUCE && segments >= FEWEST_SEGMENTS_FOR_GPU &&
               comm->channel->size > 1 && !algorithm_is_flat(algorithm)) {
        status = ask(preparation, comm->channel, -1, &(char){suits_a_kernel(call)}, 1);
        preparation->state = status == TUTTI_OK ? PREPARATION_ASKING : PREPARATION_OVER;
    }
    return status;
}

/* The plans go on from the node's result. */
static void finish_reducing(struct preparation *preparation)
{
    preparation->own_call = *preparation->call;
    preparation->own_call.input = preparation->own_call.output;
    preparation->own_call.in_place = preparation->node_reduced = true;
    preparation->call = &preparation->own_call;
}

tutti_status preparation_advance(struct preparation *preparation)
{
    while (preparation->state != PREPARATION_OVER && node_coll_advance(&preparation->coll)) {
        tutti_status status = check_node_reads(preparation->coll.channel);

        if (status != TUTTI_OK) {
            preparation->state = PREPARATION_OVER;
            return status;
        }
        bool reduces = preparation->state == PREPARATION_ASKING &&
                       !memchr(preparation->answers->data, false, preparation->answer_bytes);

        if (preparation->state == PREPARATION_REDUCING)
            finish_reducing(preparation);
        if (preparation->state == PREPARATION_ASKING)
            preparation_release(preparation);
        if (reduces)
            node_coll_start(&preparation->coll, preparation->coll.channel, preparation->call);
        preparation->state = reduces ? PREPARATION_REDUCING : PREPARATION_OVER;
    }
    return preparation->coll.status;
}

void preparation_inform(const struct preparation *preparation, struct shape *shape)
{
    shape->node_reduced = preparation->node_reduced;
    if (!preparation->answers)
        return;
    shape->node_counts = (const size_t *)preparation->answers->data;
    shape->node_counts_length = preparation->answer_bytes / sizeof *shape->node_counts;
}

void preparation_release(struct preparation *preparation)
{
    scratch_give(preparation->answers);
    preparation->answers = NULL;
}

bool preparation_abandon(struct preparation *preparation)
{
    if (preparation->state != PREPARATION_OVER && !node_coll_abandon(&preparation->coll))
        return false;
    preparation->state = PREPARATION_OVER;
    preparation_release(preparation);
    return true;
}
