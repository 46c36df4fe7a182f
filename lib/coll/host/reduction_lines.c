/* Implements allreduces of a few cache lines among many ranks. Rank r reduces line r of all inputs,
 * and all ranks copy the results.
 *
 * Each line carries the round's flag and the signature, so its reader waits for that line alone and
 * pays one cache miss, not two. A line may still hold the payload of an older message, which is
 * mistaken for a new one only if it repeats both words. */
#include "coll/host/reduction.h"
#include "data/copy.h"

static struct line *line_of(const struct channel *channel, int rank, int index)
{
    return (struct line *)&channel->peers[rank].slot->cells[channel->round % CELLS] + index;
}

static size_t line_bytes(const struct node_coll *coll, int index)
{
    return piece_length(coll->message_bytes, (size_t)index * LINE_PAYLOAD, LINE_PAYLOAD);
}

static int line_count(const struct node_coll *coll)
{
    return (int)divide_up(coll->message_bytes, LINE_PAYLOAD);
}

static bool post_lines(struct node_coll *coll)
{
    const struct view *input = &coll->call->input.whole;
    const struct channel *channel = coll->channel;
    char packed[CELL_LINES * LINE_PAYLOAD];
    const char *from = view_is_plain(input) ? input->base : packed;

    if (!node_coll_claim(coll, 1, 0))
        return false;
    if (from == packed)
        view_pack(input, 0, input->bytes, packed);
    for (int index = 0; index < line_count(coll); index++, from += LINE_PAYLOAD) {
        struct line *line = line_of(channel, channel->rank, index);

        copy_short(line->payload, from, line_bytes(coll, index));
        atomic_store_explicit(&line->signature, channel->signature, memory_order_release);
        atomic_store_explicit(&line->flag, channel_data_flag(channel->round), memory_order_release);
    }
    coll->first_posted = true;
    coll->posted++;
    return true;
}

static bool lines_have_arrived(const struct channel *channel)
{
    uint64_t flag = channel_data_flag(channel->round), signature = channel->signature, missing = 0;
    const void **messages = channel->messages;

    for (int rank = 0, size = channel->size, self = channel->rank; rank < size; rank++) {
        const struct line *line = line_of(channel, rank, self);

        missing |= atomic_load_explicit(&line->flag, memory_order_acquire) ^ flag;
        missing |= atomic_load_explicit(&line->signature, memory_order_acquire) ^ signature;
        messages[rank] = line->payload;
    }
    return missing == 0;
}

static bool await_lines(struct node_coll *coll)
{
    for (int polls = coll->spin_polls; !lines_have_arrived(coll->channel); polls--) {
        if (polls > 0) {
            cpu_relax();
            continue;
        }
        /* Only a cell's first line shows whether a peer made a different call or none yet. */
        for (int rank = 0; coll->channel->rank == 0 && rank < coll->channel->size; rank++)
            node_coll_peek(coll, 0, rank);
        return false;
    }
    return true;
}

static bool post_result(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    size_t bytes = line_bytes(coll, channel->rank);
    char result[CACHE_LINE];
    struct reduce_job job = {.output = result};

    if (!await_lines(coll) ||
        !reduce_messages(coll, 0, channel->messages[channel->rank], bytes, &job))
        return false;
    copy_short(node_coll_claim(coll, 1, 0), result, bytes);
    node_coll_post(coll, coll->posted++, 0, MESSAGE_DATA);
    return true;
}

static bool reduce_by_lines(struct node_coll *coll)
{
    struct channel *channel = coll->channel;
    const struct view *output = &coll->call->output.whole;
    char packed[CELL_LINES * LINE_PAYLOAD];
    char *to = view_is_plain(output) ? output->base : packed;
    int lines = line_count(coll);

    if ((coll->posted == 0 && !post_lines(coll)) ||
        (coll->posted == 1 && channel->rank < lines && !post_result(coll)) ||
        !node_coll_collect(coll, 1, 0, lines))
        return false;
    channel->messages[channel->rank] =
        channel_place(channel, channel->rank, channel->round + 1, IN_CELL);
    for (int index = 0; index < lines; index++)
        copy_short(to + index * LINE_PAYLOAD, channel->messages[index], line_bytes(coll, index));
    node_coll_saw_all(coll, 0);
    if (to == packed)
        node_coll_deliver(coll, output, 0, output->bytes, packed);
    return node_coll_finish(coll, 2);
}

void prepare_lines(struct node_coll *coll)
{
    coll->copying = reduce_by_lines;
    coll->rounds = 2;
    coll->message_bytes = coll->call->input.whole.bytes;
}
