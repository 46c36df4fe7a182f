/* Chooses the algorithm for a reduction through shared memory, and implements the two general ones.
 *
 * Whole: each rank posts its input, and reduces what it needs of all inputs. This takes one round
 * for each chunk, but an allreduce reads `size` times the data.
 * Sliced: each rank reduces one slice of every chunk, and posts the result for the ranks that need
 * it. This takes two rounds for each chunk, and each byte is read twice. */
#include "coll/host/reduction.h"

#include "shm/thresholds.h"

static const char *own_message(const struct node_coll *coll, size_t round)
{
    const struct channel *channel = coll->channel;

    return channel_place(channel, channel->rank, channel->round + round,
                         channel_location(channel, channel->round + round, coll->message_bytes));
}

/* An exposed input goes back to the program only once every rank has read `last_round`. */
static bool inputs_are_read(struct node_coll *coll, size_t last_round)
{
    return !coll->exposed || channel_all_consumed(coll->channel, coll->channel->round + last_round);
}

static void write_whole(struct node_coll *coll, char *message)
{
    const struct call *call = coll->call;
    int self = coll->channel->rank;
    bool split = collective_is(call->collective, SPLIT_INPUT);
    size_t offset = coll->posted * coll->width;

    /* Small contiguous blocks need only one copy. */
    if (split && !call->input.blocks && coll->rounds == 1 && coll->width <= SMALL_BLOCK) {
        node_coll_fill(coll, &call->input.whole, 0, call->input.whole.bytes, message);
        return;
    }
    for (int rank = 0; rank < (split ? coll->channel->size : 1); rank++) {
        struct view input = call_input_for(call, rank);
        bool only_mine = split ? rank == self : call->collective == REDUCE && self == call->root;
        size_t bytes = piece_length(input.bytes, offset, coll->width);

        if (!(only_mine && reads_own_input(call)))
            node_coll_fill(coll, &input, offset, bytes, message + rank * coll->width);
    }
}

static bool post_whole(struct node_coll *coll)
{
    if (coll->exposure != STAGED) {
        bool posted = post_input_address(coll, coll->posted);

        coll->posted += posted;
        return posted;
    }
    char *message = node_coll_claim(coll, coll->posted, coll->message_bytes);

    if (!message)
        return false;
    write_whole(coll, message);
    node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
    return true;
}

/* Returns where this rank's block starts in an exposed input, whose blocks follow one another. */
static size_t own_block_offset(const struct node_coll *coll)
{
    size_t offset = 0;

    if (collective_is(coll->call->collective, SPLIT_INPUT))
        for (int rank = 0; rank < coll->channel->rank; rank++)
            offset += buffer_block(&coll->call->input, rank).bytes;
    return offset;
}

static bool read_whole(struct node_coll *coll)
{
    const struct call *call = coll->call;
    const struct view *output = &call->output.whole;
    int self = coll->channel->rank;
    size_t offset = coll->read * coll->width;
    size_t bytes = piece_length(output->bytes, offset, coll->width);
    size_t place = collective_is(call->collective, SPLIT_INPUT) ? self * coll->width : 0;

    if (bytes == 0)
        return true;
    if (!node_coll_collect(coll, coll->read, 0, call_operands(call, self, coll->channel->size)) ||
        !locate_operands(coll, place, own_block_offset(coll) + offset, bytes))
        return false;

    const char *own = reads_own_input(call) ? call_input_for(call, self).base + offset
                                            : own_message(coll, coll->read) + place;
    bool direct = view_is_plain(output);
    struct reduce_job job = {
        .output = direct ? output->base + offset : node_coll_scratch(coll, coll->width),
        .bypass = coll->bypass,
    };
    if (!job.output || !reduce_messages(coll, 0, own, bytes, &job))
        return false;
    if (!direct)
        node_coll_deliver(coll, output, offset, bytes, job.output);
    return true;
}

static bool run_whole(struct node_coll *coll)
{
    while (coll->read < coll->rounds) {
        while (coll->posted < min_size(coll->read + 2, coll->rounds) && post_whole(coll))
            ;
        if (coll->status != TUTTI_OK || coll->posted == coll->read || !read_whole(coll))
            return false;
        node_coll_consume(coll, coll->read++);
    }
    return inputs_are_read(coll, coll->rounds - 1) && node_coll_finish(coll, coll->rounds);
}

/* A chunk of a sliced reduction. Its inputs travel in round 2 * index, its results in the next. */
struct sliced_chunk {
    size_t offset, bytes;
    size_t slice_width;
    size_t own_offset, own_bytes; /* this rank's slice, within the chunk */
};

/* A reduce's root copies all the results, which is as much work as reducing a slice, so it takes no
 * slice. Among three ranks that would only move the load to the other two. */
static bool root_takes_no_slice(const struct node_coll *coll)
{
    return coll->call->collective == REDUCE && coll->channel->size > 3;
}

static size_t slice_count(const struct node_coll *coll)
{
    return (size_t)coll->channel->size - root_takes_no_slice(coll);
}

/* A root that takes no slice gets the index past the last. */
static size_t slice_of(const struct node_coll *coll, int rank)
{
    int root = coll->call->root;

    if (!root_takes_no_slice(coll) || rank < root)
        return (size_t)rank;
    return rank == root ? slice_count(coll) : (size_t)rank - 1;
}

static size_t slice_unit(size_t element)
{
    return CACHE_LINE % element == 0 ? CACHE_LINE : element;
}

static struct sliced_chunk chunk_at(const struct node_coll *coll, size_t index)
{
    size_t ranks = slice_count(coll), element = coll->call->element_bytes;
    struct sliced_chunk chunk = {.offset = index * coll->width * ranks, .slice_width = coll->width};

    chunk.bytes = piece_length(coll->call->input.whole.bytes, chunk.offset, coll->width * ranks);
    if (chunk.bytes < coll->width * ranks)
        chunk.slice_width =
            min_size(coll->width, round_up(divide_up(chunk.bytes, ranks), slice_unit(element)));
    chunk.own_offset =
        min_size(slice_of(coll, coll->channel->rank) * chunk.slice_width, chunk.bytes);
    chunk.own_bytes = piece_length(chunk.bytes, chunk.own_offset, chunk.slice_width);
    return chunk;
}

static bool post_inputs(struct node_coll *coll, size_t index)
{
    if (coll->exposure != STAGED)
        return post_input_address(coll, 2 * index);

    const struct view *input = &coll->call->input.whole;
    struct sliced_chunk chunk = chunk_at(coll, index);
    char *message = node_coll_claim(coll, 2 * index, coll->message_bytes);

    if (!message)
        return false;
    /* This rank reads its own slice directly from the input, if the input is plain. */
    size_t before = view_is_plain(input) ? chunk.own_offset : 0;
    size_t after = view_is_plain(input) ? chunk.own_offset + chunk.own_bytes : 0;
    node_coll_fill(coll, input, chunk.offset, before, message);
    node_coll_fill(coll, input, chunk.offset + after, chunk.bytes - after, message + after);
    node_coll_post(coll, 2 * index, coll->message_bytes, MESSAGE_DATA);
    return true;
}

static bool post_result(struct node_coll *coll, size_t index)
{
    const struct call *call = coll->call;
    const struct view *input = &call->input.whole;
    struct sliced_chunk chunk = chunk_at(coll, index);
    size_t room = min_size(chunk.slice_width, coll->message_bytes);
    struct reduce_job job = {.output = node_coll_claim(coll, 2 * index + 1, room),
                             .bypass =
                                 room >= FILL_BYTES && fill_bypasses(node_coll_fill_policy(coll))};

    if (!job.output || !node_coll_collect(coll, 2 * index, 0, coll->channel->size))
        return false;
    const char *own =
        view_is_plain(input) ? input->base + chunk.offset : own_message(coll, 2 * index);
    if (chunk.own_bytes > 0 &&
        !(locate_operands(coll, chunk.own_offset, chunk.offset + chunk.own_offset,
                          chunk.own_bytes) &&
          reduce_messages(coll, 0, own + chunk.own_offset, chunk.own_bytes, &job)))
        return false;
    node_coll_post(coll, 2 * index + 1, room, MESSAGE_DATA);
    node_coll_consume(coll, 2 * index);
    return true;
}

static bool read_results(struct node_coll *coll, size_t index)
{
    struct channel *channel = coll->channel;
    const struct view *output = &coll->call->output.whole;
    struct sliced_chunk chunk = chunk_at(coll, index);

    if (!node_coll_collect(coll, 2 * index + 1, 0, channel->size) ||
        !node_coll_peek(coll, 2 * index + 1, channel->rank))
        return false;
    for (int step = 0, rank = channel->rank; step < channel->size; step++) {
        size_t offset = slice_of(coll, rank) * chunk.slice_width;
        size_t bytes = piece_length(chunk.bytes, offset, chunk.slice_width);

        node_coll_deliver(coll, output, chunk.offset + offset, bytes, channel->messages[rank]);
        rank = rank + 1 < channel->size ? rank + 1 : 0;
    }
    return true;
}

/* The next chunk's inputs are posted before this one's results are read, to hide the wait. */
static bool run_sliced(struct node_coll *coll)
{
    bool has_output = call_has_output(coll->call, coll->channel->rank);

    while (2 * coll->read < coll->rounds) {
        for (; coll->posted < min_size(2 * coll->read + 3, coll->rounds); coll->posted++)
            if (!(coll->posted % 2 ? post_result : post_inputs)(coll, coll->posted / 2))
                return false;
        if (has_output && !read_results(coll, coll->read))
            return false;
        node_coll_consume(coll, 2 * coll->read++ + 1);
    }
    /* A rank that has posted its last result has read all inputs. */
    return (has_output || inputs_are_read(coll, coll->rounds - 2)) &&
           node_coll_finish(coll, coll->rounds);
}

static void prepare_whole(struct node_coll *coll, size_t bytes)
{
    const struct call *call = coll->call;
    size_t blocks = collective_is(call->collective, SPLIT_INPUT) ? (size_t)coll->channel->size : 1;

    coll->copying = run_whole;
    coll->only_root_reads = call->collective == REDUCE;
    coll->width = bytes;
    coll->rounds = 1;
    if (bytes * blocks > coll->channel->chunk) {
        coll->width = whole_elements(coll->channel->chunk / blocks, call->element_bytes);
        coll->rounds = divide_up(bytes, coll->width);
    }
    coll->message_bytes = coll->width * blocks;
    if (coll->rounds == 1 && bytes <= SMALL_BLOCK && reads_own_input(call) &&
        view_is_plain(&call->output.whole))
        coll->copying = reduce_small;
    else
        choose_to_expose_input(coll, false);
}

/* The chunks are made equal, as a short last one would cost two rounds for nothing. */
static void prepare_sliced(struct node_coll *coll, size_t bytes)
{
    size_t ranks = slice_count(coll), element = coll->call->element_bytes;
    size_t width = whole_elements(coll->channel->chunk / ranks, element), chunks = 1;

    if (bytes > width * ranks) {
        chunks = divide_up(bytes, width * ranks);
        width = min_size(width, round_up(divide_up(bytes, chunks * ranks), slice_unit(element)));
        chunks = divide_up(bytes, width * ranks);
    }
    coll->copying = run_sliced;
    coll->width = width;
    coll->rounds = 2 * chunks;
    coll->message_bytes = min_size(bytes, width * ranks);
    choose_to_expose_input(coll, true);
}

/* The second round of reduction_lines.c costs less than reading all inputs. That holds from a
 * quarter of the size at which it holds for the sliced algorithm. */
static bool lines_win(const struct node_coll *coll, size_t bytes)
{
    const struct node_tuning *tuning = &coll->channel->node_rank->tuning;
    size_t ranks = (size_t)coll->channel->size;

    return !tuning->oversubscribed && bytes * ranks > tuning->whole_allreduce_bytes / 4 &&
           bytes > LINE_PAYLOAD && bytes <= LINE_PAYLOAD * min_size(CELL_LINES, ranks) &&
           ranks <= (size_t)tuning->fan_in && LINE_PAYLOAD % coll->call->element_bytes == 0;
}

void prepare_reduction(struct node_coll *coll)
{
    const struct call *call = coll->call;
    const struct channel *channel = coll->channel;
    const struct node_tuning *tuning = &channel->node_rank->tuning;
    size_t bytes = call_largest_block(call), all_bytes = bytes * (size_t)channel->size;
    bool allreduce = call->collective == ALLREDUCE;

    if (allreduce && channel->size > tuning->fan_in &&
        bytes / call->element_bytes * call->reducer->partial_bytes <= CELL_PAYLOAD)
        prepare_tree(coll);
    else if (allreduce && lines_win(coll, bytes))
        prepare_lines(coll);
    else if (channel->size > 2 &&
             (allreduce ? all_bytes > tuning->whole_allreduce_bytes
                        : call->collective == REDUCE && all_bytes > tuning->whole_reduce_bytes))
        prepare_sliced(coll, bytes);
    else
        prepare_whole(coll, bytes);
}
