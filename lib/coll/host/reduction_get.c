/* Allreduce and reduce-scatter by single copy. A rank pulls its slice of every input in pieces that
 * stay in its cache, and reduces them into its output. In an allreduce it then pulls the other
 * slices from their owners' outputs. No line of staging moves between cores. */
#include "coll/node_coll.h"

struct host_offer {
    uint64_t input, output;
};
_Static_assert(sizeof(struct host_offer) == HOST_OFFER_BYTES, "");

void write_host_offer(const struct stage *stage, void *message)
{
    *(struct host_offer *)message = (struct host_offer){
        .input = (uintptr_t)stage->call->input.whole.base,
        .output = (uintptr_t)stage->call->output.whole.base,
    };
}

struct slice {
    size_t offset, bytes;
};

static struct slice slice_of(const struct stage *stage, int rank)
{
    const struct call *call = stage->call;
    size_t total = call->input.whole.bytes, element = call->element_bytes;

    if (call->collective != ALLREDUCE) {
        struct view block = buffer_block(&call->input, rank);

        return (struct slice){block.bytes ? (size_t)(block.base - call->input.whole.base) : 0,
                              block.bytes};
    }
    size_t width = divide_up(total / element, (size_t)stage->channel->size) * element;
    return (struct slice){rank * width, piece_length(total, rank * width, width)};
}

static const struct host_offer *offer_of(struct stage *stage, int rank)
{
    const struct channel *channel = stage->channel;

    return (const struct host_offer *)channel_place(channel, rank, channel->round, IN_CELL);
}

static bool reduce_slice(struct stage *stage)
{
    struct channel *channel = stage->channel;
    const struct call *call = stage->call;
    struct slice slice = slice_of(stage, channel->rank);
    size_t width =
        whole_elements(channel->chunk / (size_t)(channel->size - 1), call->element_bytes);
    char *pieces = stage_scratch(stage, channel->chunk);
    size_t output_offset = call->collective == ALLREDUCE ? slice.offset : 0;

    for (; pieces && stage->pulled < slice.bytes; stage->pulled += width) {
        size_t done = stage->pulled, bytes = piece_length(slice.bytes, done, width);

        for (; stage->source < channel->size - 1; stage->source++) {
            int rank = (channel->rank + 1 + stage->source) % channel->size;
            char *piece = pieces + stage->source * width;

            if (!stage_pull(stage, rank, piece, offer_of(stage, rank)->input + slice.offset + done,
                            bytes))
                return false;
            channel->messages[rank] = piece;
        }
        stage->source = 0;
        channel->messages[channel->rank] = call->input.whole.base + slice.offset + done;
        struct reduce_job job = {
            .inputs = channel->messages,
            .operands = channel->size,
            .form = call->form,
            .divisor = channel->size,
            .count = bytes / call->element_bytes,
            .output = call->output.whole.base + output_offset + done,
        };
        if (!stage_check(stage, reduce(call->reducer, &job)))
            return false;
    }
    return pieces != NULL;
}

/* The buffers go back to the program only once nobody reads them. */
static bool await_readers(struct stage *stage)
{
    return channel_all_consumed(stage->channel, stage->channel->round + 1) &&
           stage_finish(stage, 2);
}

static bool pull_results(struct stage *stage)
{
    struct channel *channel = stage->channel;

    if (stage->call->collective == ALLREDUCE) {
        if (!stage_collect(stage, 1, 0, channel->size))
            return false;
        for (; stage->source < channel->size - 1; stage->source++) {
            int rank = (channel->rank + 1 + stage->source) % channel->size;
            struct slice slice = slice_of(stage, rank);

            if (slice.bytes > 0 &&
                !stage_pull(stage, rank, stage->call->output.whole.base + slice.offset,
                            offer_of(stage, rank)->output + slice.offset, slice.bytes))
                return false;
        }
    }
    stage_consume(stage, 1);
    return stage_enter(stage, await_readers);
}

bool reduce_by_pulling(struct stage *stage)
{
    if (!stage_claim(stage, 1, 0) || !reduce_slice(stage))
        return false;
    stage->path = "single-copy";
    count_bytes(&stage->channel->shm_bytes, stage->call->output.whole.bytes);
    stage_post(stage, 1, 0, MESSAGE_DATA);
    return stage_enter(stage, pull_results);
}
