#include "exec/preparation.h"

#include "exec/plan_run.h"

/* With fewer, the kernel could cost more in a switch of contexts than it saves. */
enum { FEWEST_SEGMENTS_FOR_GPU = 3 };

/* Each rank gives `bytes`; or only the one at the place `speaker` does, if that is not -1. */
static tutti_status ask(struct prelude *prelude, struct channel *channel, int speaker,
                        const void *answer, size_t bytes)
{
    struct buffer none = {.whole = host_view(NULL, 0), .block_bytes = bytes};
    bool from_all = speaker < 0, speaks = from_all || speaker == channel->rank;

    prelude->answer_bytes = from_all ? bytes * (size_t)channel->size : bytes;
    prelude->answers = scratch_take(prelude->answer_bytes);
    if (!prelude->answers)
        return TUTTI_ERR_NO_MEMORY;
    char *all = prelude->answers->data, *own = all + (from_all ? bytes * (size_t)channel->rank : 0);
    struct call *call = &prelude->own_call;
    *call = (struct call){.collective = from_all ? ALLGATHER : BROADCAST,
                          .root = from_all ? 0 : speaker,
                          .in_place = from_all,
                          .input = none,
                          .output = none,
                          .element_bytes = 1};
    if (speaks)
        call->input.whole = host_view(memcpy(own, answer, bytes), bytes);
    if (call_has_output(call, channel->rank))
        call->output.whole = host_view(all, prelude->answer_bytes);
    stage_start(&prelude->stage, channel, call);
    return TUTTI_OK;
}

static bool suits_a_kernel(const struct call *call)
{
    return call->input.whole.device != HOST &&
           call->output.whole.device == call->input.whole.device && !call->reducer->finishes &&
           device_can_reduce(call->reducer->basic, call->reducer->op);
}

tutti_status prelude_start(struct prelude *prelude, tutti_comm *comm, const struct call *call,
                           const struct algorithm *algorithm, const struct shape *shape,
                           size_t segments)
{
    tutti_status status = TUTTI_OK;
    struct count_exchange_args survey = algorithm_count_exchange(algorithm, &comm->team, shape);

    prelude->call = call;
    prelude->node_reduced = false;
    if (survey.counts_per_rank > 0) {
        status = ask(prelude, comm->channel, survey.root, survey.counts,
                     (size_t)survey.counts_per_rank * sizeof *survey.counts);
        prelude->state = status == TUTTI_OK ? PRELUDE_SURVEYING : PRELUDE_OVER;
    } else if (call->collective == ALLREDUCE && segments >= FEWEST_SEGMENTS_FOR_GPU &&
               comm->channel->size > 1 && !algorithm_is_flat(algorithm)) {
        status = ask(prelude, comm->channel, -1, &(char){suits_a_kernel(call)}, 1);
        prelude->state = status == TUTTI_OK ? PRELUDE_ASKING : PRELUDE_OVER;
    }
    return status;
}

/* The plans go on from the node's result. */
static void finish_reducing(struct prelude *prelude)
{
    prelude->own_call = *prelude->call;
    prelude->own_call.input = prelude->own_call.output;
    prelude->own_call.in_place = prelude->node_reduced = true;
    prelude->call = &prelude->own_call;
}

tutti_status prelude_advance(struct prelude *prelude)
{
    while (prelude->state != PRELUDE_OVER && stage_advance(&prelude->stage)) {
        tutti_status status = check_node_reads(prelude->stage.channel);

        if (status != TUTTI_OK) {
            prelude->state = PRELUDE_OVER;
            return status;
        }
        bool reduces = prelude->state == PRELUDE_ASKING &&
                       !memchr(prelude->answers->data, false, prelude->answer_bytes);

        if (prelude->state == PRELUDE_REDUCING)
            finish_reducing(prelude);
        if (prelude->state == PRELUDE_ASKING)
            prelude_release(prelude);
        if (reduces)
            stage_start(&prelude->stage, prelude->stage.channel, prelude->call);
        prelude->state = reduces ? PRELUDE_REDUCING : PRELUDE_OVER;
    }
    return prelude->stage.status;
}

void prelude_inform(const struct prelude *prelude, struct shape *shape)
{
    shape->node_reduced = prelude->node_reduced;
    if (!prelude->answers)
        return;
    shape->node_counts = (const size_t *)prelude->answers->data;
    shape->node_counts_length = prelude->answer_bytes / sizeof *shape->node_counts;
}

void prelude_release(struct prelude *prelude)
{
    scratch_give(prelude->answers);
    prelude->answers = NULL;
}

bool prelude_abandon(struct prelude *prelude)
{
    if (prelude->state != PRELUDE_OVER && !stage_abandon(&prelude->stage))
        return false;
    prelude->state = PRELUDE_OVER;
    prelude_release(prelude);
    return true;
}
