/* Reductions through shared memory.
 *
 * Whole: each rank posts its input, and reduces what it needs of all inputs. One round a chunk, but
 * an allreduce reads `size` times the data.
 * Sliced: each rank reduces one slice of every chunk, and posts the result for those who want it.
 * Two rounds a chunk, and each byte is read twice.
 */
#include "coll/host/reduction.h"

#include "shm/thresholds.h"

static const char *own_message(const struct stage *stage, size_t round)
{
    const struct channel *channel = stage->channel;

    return channel_place(channel, channel->rank, channel->round + round,
                         channel_spot(channel, channel->round + round, stage->message_bytes));
}

static bool write_whole(struct stage *stage, char *message)
{
    const struct call *call = stage->call;
    int self = stage->channel->rank;
    bool split = collective_is(call->collective, SPLIT_INPUT);
    size_t offset = stage->posted * stage->width;

    /* Small blocks that follow one another go in one copy. */
    if (split && !call->input.blocks && stage->rounds == 1 && stage->width <= SMALL_BLOCK)
        return stage_fill(stage, &call->input.whole, 0, call->input.whole.bytes, message);
    for (int rank = 0; rank < (split ? stage->channel->size : 1); rank++) {
        struct view input = call_input_for(call, rank);
        bool only_mine = split ? rank == self : call->collective == REDUCE && self == call->root;
        size_t bytes = piece_length(input.bytes, offset, stage->width);

        if (!(only_mine && reads_own_input(call)) &&
            !stage_fill(stage, &input, offset, bytes, message + rank * stage->width))
            return false;
    }
    return true;
}

static bool post_whole(struct stage *stage)
{
    char *message = stage_claim(stage, stage->posted, stage->message_bytes);

    if (!message || !write_whole(stage, message))
        return false;
    stage_post(stage, stage->posted++, stage->message_bytes, MESSAGE_DATA);
    return true;
}

static bool read_whole(struct stage *stage)
{
    const struct call *call = stage->call;
    const struct view *output = &call->output.whole;
    int self = stage->channel->rank;
    size_t offset = stage->read * stage->width;
    size_t bytes = piece_length(output->bytes, offset, stage->width);
    size_t place = collective_is(call->collective, SPLIT_INPUT) ? self * stage->width : 0;

    if (bytes == 0)
        return true;
    if (!stage_collect(stage, stage->read, 0, call_operands(call, self, stage->channel->size)))
        return false;

    const char *own = reads_own_input(call) ? call_input_for(call, self).base + offset
                                            : own_message(stage, stage->read) + place;
    bool direct = view_is_plain(output);
    struct reduce_job job = {
        .output = direct ? output->base + offset : stage_scratch(stage, stage->width),
        .bypass = stage->bypass,
    };
    return job.output && reduce_messages(stage, place, own, bytes, &job) &&
           (direct || stage_deliver(stage, output, offset, bytes, job.output));
}

static bool run_whole(struct stage *stage)
{
    while (stage->read < stage->rounds) {
        while (stage->posted < min_size(stage->read + 2, stage->rounds) && post_whole(stage))
            ;
        if (stage->status != TUTTI_OK || stage->posted == stage->read || !read_whole(stage))
            return false;
        stage_consume(stage, stage->read++);
    }
    return stage_finish(stage, stage->rounds);
}

/* A chunk of a sliced reduction. Its inputs travel in round 2 * index, its results in the next. */
struct chunk {
    size_t offset, bytes;
    size_t slice_width;
    size_t own_offset, own_bytes; /* this rank's slice, within the chunk */
};

/* A reduce's root copies all the results, which is as much work as reducing a slice, so it takes
 * none. Among three ranks that would only move the load. */
static bool spares_root(const struct stage *stage)
{
    return stage->call->collective == REDUCE && stage->channel->size > 3;
}

static size_t slice_count(const struct stage *stage)
{
    return (size_t)stage->channel->size - spares_root(stage);
}

/* A root that is spared gets the one past the end. */
static size_t slice_of(const struct stage *stage, int rank)
{
    int root = stage->call->root;

    if (!spares_root(stage) || rank < root)
        return (size_t)rank;
    return rank == root ? slice_count(stage) : (size_t)rank - 1;
}

static size_t slice_unit(size_t element)
{
    return CACHE_LINE % element == 0 ? CACHE_LINE : element;
}

static struct chunk chunk_at(const struct stage *stage, size_t index)
{
    size_t ranks = slice_count(stage), element = stage->call->element_bytes;
    struct chunk chunk = {.offset = index * stage->width * ranks, .slice_width = stage->width};

    chunk.bytes = piece_length(stage->call->input.whole.bytes, chunk.offset, stage->width * ranks);
    if (chunk.bytes < stage->width * ranks)
        chunk.slice_width =
            min_size(stage->width, round_up(divide_up(chunk.bytes, ranks), slice_unit(element)));
    chunk.own_offset =
        min_size(slice_of(stage, stage->channel->rank) * chunk.slice_width, chunk.bytes);
    chunk.own_bytes = piece_length(chunk.bytes, chunk.own_offset, chunk.slice_width);
    return chunk;
}

static bool post_inputs(struct stage *stage, size_t index)
{
    const struct view *input = &stage->call->input.whole;
    struct chunk chunk = chunk_at(stage, index);
    char *message = stage_claim(stage, 2 * index, stage->message_bytes);

    if (!message)
        return false;
    /* This rank reads its own slice where it is, if it can. */
    size_t before = view_is_plain(input) ? chunk.own_offset : 0;
    size_t after = view_is_plain(input) ? chunk.own_offset + chunk.own_bytes : 0;
    if (!stage_fill(stage, input, chunk.offset, before, message) ||
        !stage_fill(stage, input, chunk.offset + after, chunk.bytes - after, message + after))
        return false;
    stage_post(stage, 2 * index, stage->message_bytes, MESSAGE_DATA);
    return true;
}

static bool post_result(struct stage *stage, size_t index)
{
    const struct call *call = stage->call;
    const struct view *input = &call->input.whole;
    struct chunk chunk = chunk_at(stage, index);
    size_t room = min_size(chunk.slice_width, stage->message_bytes);
    struct reduce_job job = {.output = stage_claim(stage, 2 * index + 1, room),
                             .bypass = room >= FILL_BYTES && fill_bypasses(stage_habit(stage))};

    if (!job.output || !stage_collect(stage, 2 * index, 0, stage->channel->size))
        return false;
    const char *own =
        view_is_plain(input) ? input->base + chunk.offset : own_message(stage, 2 * index);
    if (chunk.own_bytes > 0 &&
        !reduce_messages(stage, chunk.own_offset, own + chunk.own_offset, chunk.own_bytes, &job))
        return false;
    stage_post(stage, 2 * index + 1, room, MESSAGE_DATA);
    stage_consume(stage, 2 * index);
    return true;
}

static bool read_results(struct stage *stage, size_t index)
{
    struct channel *channel = stage->channel;
    const struct view *output = &stage->call->output.whole;
    struct chunk chunk = chunk_at(stage, index);

    if (!stage_collect(stage, 2 * index + 1, 0, channel->size) ||
        !stage_peek(stage, 2 * index + 1, channel->rank))
        return false;
    /* One copy to a device costs far less than one for each slice. */
    char *gathered = output->device == HOST ? NULL : stage_scratch(stage, stage->message_bytes);
    if (stage->status != TUTTI_OK)
        return false;
    for (int step = 0, rank = channel->rank; step < channel->size; step++) {
        size_t offset = slice_of(stage, rank) * chunk.slice_width;
        size_t bytes = piece_length(chunk.bytes, offset, chunk.slice_width);

        if (gathered && bytes > 0)
            memcpy(gathered + offset, channel->messages[rank], bytes);
        else if (!stage_deliver(stage, output, chunk.offset + offset, bytes,
                                channel->messages[rank]))
            return false;
        rank = rank + 1 < channel->size ? rank + 1 : 0;
    }
    return !gathered || stage_deliver(stage, output, chunk.offset, chunk.bytes, gathered);
}

/* The next chunk's inputs are posted before this one's results are read, to hide the wait. */
static bool run_sliced(struct stage *stage)
{
    bool wants = call_has_output(stage->call, stage->channel->rank);

    while (2 * stage->read < stage->rounds) {
        for (; stage->posted < min_size(2 * stage->read + 3, stage->rounds); stage->posted++)
            if (!(stage->posted % 2 ? post_result : post_inputs)(stage, stage->posted / 2))
                return false;
        if (wants && !read_results(stage, stage->read))
            return false;
        stage_consume(stage, 2 * stage->read++ + 1);
    }
    return stage_finish(stage, stage->rounds);
}

static void prepare_whole(struct stage *stage, size_t bytes)
{
    const struct call *call = stage->call;
    size_t blocks = collective_is(call->collective, SPLIT_INPUT) ? (size_t)stage->channel->size : 1;

    stage->copying = run_whole;
    stage->width = bytes;
    stage->rounds = 1;
    if (bytes * blocks > stage->channel->chunk) {
        stage->width = whole_elements(stage->channel->chunk / blocks, call->element_bytes);
        stage->rounds = divide_up(bytes, stage->width);
    }
    stage->message_bytes = stage->width * blocks;
    if (stage->rounds == 1 && bytes <= SMALL_BLOCK && reads_own_input(call) &&
        view_is_plain(&call->output.whole))
        stage->copying = reduce_small;
}

/* The chunks are made equal, as a short last one would cost two rounds for nothing. */
static void prepare_sliced(struct stage *stage, size_t bytes)
{
    size_t ranks = slice_count(stage), element = stage->call->element_bytes;
    size_t width = whole_elements(stage->channel->chunk / ranks, element), chunks = 1;

    if (bytes > width * ranks) {
        chunks = divide_up(bytes, width * ranks);
        width = min_size(width, round_up(divide_up(bytes, chunks * ranks), slice_unit(element)));
        chunks = divide_up(bytes, width * ranks);
    }
    stage->copying = run_sliced;
    stage->width = width;
    stage->rounds = 2 * chunks;
    stage->message_bytes = min_size(bytes, width * ranks);
}

/* Its second round costs less than reading everything, from a quarter of the size at which that of
 * the sliced way does. */
static bool lines_win(const struct stage *stage, size_t bytes)
{
    const struct node_tuning *tuning = &stage->channel->seat->tuning;
    size_t ranks = (size_t)stage->channel->size;

    return !tuning->crowded && bytes * ranks > tuning->whole_allreduce_bytes / 4 &&
           bytes > LINE_PAYLOAD && bytes <= LINE_PAYLOAD * min_size(CELL_LINES, ranks) &&
           ranks <= (size_t)tuning->fan_in && LINE_PAYLOAD % stage->call->element_bytes == 0;
}

static bool pulling_wins(const struct stage *stage, size_t bytes)
{
    const struct call *call = stage->call;
    const struct node_tuning *tuning = &stage->channel->seat->tuning;

    if (tuning->single_copy == SWITCH_OFF ||
        (tuning->single_copy == SWITCH_AUTO && bytes < tuning->pull_reduction_bytes))
        return false;
    return (call->collective == ALLREDUCE || collective_is(call->collective, SPLIT_INPUT)) &&
           !call->scattered && reads_own_input(call) && view_is_plain(&call->output.whole);
}

void prepare_reduction(struct stage *stage)
{
    const struct call *call = stage->call;
    const struct channel *channel = stage->channel;
    const struct node_tuning *tuning = &channel->seat->tuning;
    size_t bytes = call_largest_block(call), all_bytes = bytes * (size_t)channel->size;
    bool allreduce = call->collective == ALLREDUCE;

    if (allreduce && channel->size > tuning->fan_in &&
        bytes / call->element_bytes * call->reducer->partial_bytes <= CELL_PAYLOAD)
        prepare_tree(stage);
    else if (allreduce && lines_win(stage, bytes))
        prepare_lines(stage);
    else if (channel->size > 2 &&
             (allreduce ? all_bytes > tuning->whole_allreduce_bytes
                        : call->collective == REDUCE && all_bytes > tuning->whole_reduce_bytes))
        prepare_sliced(stage, bytes);
    else
        prepare_whole(stage, bytes);
    if (pulling_wins(stage, bytes))
        stage->offer = OFFER_HOST;
}
