/* Implements allreduce and reduce-scatter by single copy. A rank gets its slice of every input in
 * pieces that stay in its cache, and reduces them into its output. In an allreduce it then gets the
 * other slices from their owners' outputs. No cache line of a staging buffer moves between
 * cores. */
#include "coll/host/reduction.h"

struct host_rendezvous {
    uint64_t input, output;
};
_Static_assert(sizeof(struct host_rendezvous) == HOST_RENDEZVOUS_BYTES, "");

void write_host_rendezvous(const struct node_coll *coll, void *message)
{
    *(struct host_rendezvous *)message = (struct host_rendezvous){
        .input = (uintptr_t)coll->call->input.whole.base,
        .output = (uintptr_t)coll->call->output.whole.base,
    };
}

struct slice {
    size_t offset, bytes;
};

static struct slice slice_of(const struct node_coll *coll, int rank)
{
    const struct call *call = coll->call;
    size_t total = call->input.whole.bytes, element = call->element_bytes;

    if (call->collective != ALLREDUCE) {
        struct view block = buffer_block(&call->input, rank);

        return (struct slice){block.bytes ? (size_t)(block.base - call->input.whole.base) : 0,
                              block.bytes};
    }
    size_t width = divide_up(total / element, (size_t)coll->channel->size) * element;
    return (struct slice){rank * width, piece_length(total, rank * width, width)};
}

static const struct host_rendezvous *rendezvous_of(struct node_coll *coll, int rank)
{
    const struct channel *channel = coll->channel;

    return (const struct host_rendezvous *)channel_place(channel, rank, channel->round, IN_CELL);
}

static bool reduce_slice(struct node_coll *coll)
{
    struct channel *channel = coll->channel;
    const struct call *call = coll->call;
    struct slice slice = slice_of(coll, channel->rank);
    size_t width =
        whole_elements(channel->chunk / (size_t)(channel->size - 1), call->element_bytes);
    char *pieces = node_coll_scratch(coll, channel->chunk);
    size_t output_offset = call->collective == ALLREDUCE ? slice.offset : 0;

    for (; pieces && coll->got < slice.bytes; coll->got += width) {
        size_t done = coll->got, bytes = piece_length(slice.bytes, done, width);

        for (; coll->source < channel->size - 1; coll->source++) {
            int rank = (channel->rank + 1 + coll->source) % channel->size;
            char *piece = pieces + coll->source * width;

            if (!node_coll_get(coll, rank, piece,
                               rendezvous_of(coll, rank)->input + slice.offset + done, bytes))
                return false;
            channel->messages[rank] = piece;
        }
        coll->source = 0;
        struct reduce_job job = {.output = call->output.whole.base + output_offset + done};
        if (!reduce_messages(coll, 0, call->input.whole.base + slice.offset + done, bytes, &job))
            return false;
    }
    return pieces != NULL;
}

/* The buffers go back to the program only once nobody reads them. */
static bool await_readers(struct node_coll *coll)
{
    return channel_all_consumed(coll->channel, coll->channel->round + 1) &&
           node_coll_finish(coll, 2);
}

static bool get_results(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    if (coll->call->collective == ALLREDUCE) {
        if (!node_coll_collect(coll, 1, 0, channel->size))
            return false;
        for (; coll->source < channel->size - 1; coll->source++) {
            int rank = (channel->rank + 1 + coll->source) % channel->size;
            struct slice slice = slice_of(coll, rank);

            if (slice.bytes > 0 &&
                !node_coll_get(coll, rank, coll->call->output.whole.base + slice.offset,
                               rendezvous_of(coll, rank)->output + slice.offset, slice.bytes))
                return false;
        }
    }
    node_coll_consume(coll, 1);
    return node_coll_enter(coll, await_readers);
}

bool reduce_by_get(struct node_coll *coll)
{
    if (!node_coll_claim(coll, 1, 0) || !reduce_slice(coll))
        return false;
    coll->path = "single-copy";
    count_bytes(&coll->channel->shm_bytes, coll->call->output.whole.bytes);
    node_coll_post(coll, 1, 0, MESSAGE_DATA);
    return node_coll_enter(coll, get_results);
}
