/* Allreduces of a few cache lines among many ranks. Rank r reduces line r of all inputs, and all
 * copy the results.
 *
 * Each line carries the round's flag and the signature, so its reader waits for that line alone and
 * pays one miss, not two. A line may still hold the payload of an older message, which passes for
 * new only if it repeats both words.
 */
#include "data/copy.h"
#include "coll/host/reduction.h"

static struct line *line_of(const struct channel *channel, int rank, int index)
{
    return (struct line *)&channel->peers[rank].slot->cells[channel->round % CELLS] + index;
}

static size_t line_bytes(const struct stage *stage, int index)
{
    return piece_length(stage->message_bytes, (size_t)index * LINE_PAYLOAD, LINE_PAYLOAD);
}

static int line_count(const struct stage *stage)
{
    return (int)divide_up(stage->message_bytes, LINE_PAYLOAD);
}

static bool post_lines(struct stage *stage)
{
    const struct view *input = &stage->call->input.whole;
    const struct channel *channel = stage->channel;
    char packed[CELL_LINES * LINE_PAYLOAD];
    const char *from = view_is_plain(input) ? input->base : packed;

    if (!stage_claim(stage, 1, 0) ||
        (from == packed && !stage_check(stage, view_read(input, 0, input->bytes, packed))))
        return false;
    for (int index = 0; index < line_count(stage); index++, from += LINE_PAYLOAD) {
        struct line *line = line_of(channel, channel->rank, index);

        copy_short(line->payload, from, line_bytes(stage, index));
        atomic_store_explicit(&line->signature, channel->signature, memory_order_release);
        atomic_store_explicit(&line->flag, channel_data_flag(channel->round), memory_order_release);
    }
    stage->first_posted = true;
    stage->posted++;
    return true;
}

static bool lines_are_here(const struct channel *channel)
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

static bool await_lines(struct stage *stage)
{
    for (int looks = stage->patience; !lines_are_here(stage->channel); looks--) {
        if (looks > 0) {
            cpu_relax();
            continue;
        }
        /* Only a cell's first line can tell another call from none. */
        for (int rank = 0; stage->channel->rank == 0 && rank < stage->channel->size; rank++)
            stage_peek(stage, 0, rank);
        return false;
    }
    return true;
}

static bool post_result(struct stage *stage)
{
    const struct channel *channel = stage->channel;
    size_t bytes = line_bytes(stage, channel->rank);
    char result[CACHE_LINE];
    struct reduce_job job = {.output = result};

    if (!await_lines(stage) ||
        !reduce_messages(stage, 0, channel->messages[channel->rank], bytes, &job))
        return false;
    copy_short(stage_claim(stage, 1, 0), result, bytes);
    stage_post(stage, stage->posted++, 0, MESSAGE_DATA);
    return true;
}

static bool reduce_by_lines(struct stage *stage)
{
    struct channel *channel = stage->channel;
    const struct view *output = &stage->call->output.whole;
    char packed[CELL_LINES * LINE_PAYLOAD];
    char *to = view_is_plain(output) ? output->base : packed;
    int lines = line_count(stage);

    if ((stage->posted == 0 && !post_lines(stage)) ||
        (stage->posted == 1 && channel->rank < lines && !post_result(stage)) ||
        !stage_collect(stage, 1, 0, lines))
        return false;
    channel->messages[channel->rank] =
        channel_place(channel, channel->rank, channel->round + 1, IN_CELL);
    for (int index = 0; index < lines; index++)
        copy_short(to + index * LINE_PAYLOAD, channel->messages[index], line_bytes(stage, index));
    stage_saw_all(stage, 0);
    return (to != packed || stage_deliver(stage, output, 0, output->bytes, packed)) &&
           stage_finish(stage, 2);
}

void prepare_lines(struct stage *stage)
{
    stage->copying = reduce_by_lines;
    stage->rounds = 2;
    stage->message_bytes = stage->call->input.whole.bytes;
}
