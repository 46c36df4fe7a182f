/* Every collective that moves data without reducing it, through shared memory.
 *
 * Each writer chooses for itself. It stages a piece of each of its blocks in every round, or it
 * posts their addresses once, and waits until the readers have pulled them. Where sizes are private
 * the first messages carry them, and all ranks read those to learn how many rounds there are.
 */
#include "coll/host/move.h"

#include "base/error.h"
#include "shm/thresholds.h"

/* The rounds in which this rank posts. */
static size_t own_rounds(const struct stage *stage)
{
    if (!writes(stage))
        return 0;
    size_t bytes = stage->call->input.block_bytes;
    if (lends_buffer(stage))
        return stage->head > 0 ? 2 : 1;
    return bytes <= stage->width ? 1 : divide_up(bytes, stage->width);
}

static void write_manifest(const struct stage *stage, struct manifest *manifest, bool lends)
{
    size_t room = lends ? sizeof(uint64_t) : own_room(stage);

    manifest->rounds = (uint32_t)own_rounds(stage);
    manifest->room = (uint32_t)(lends ? stage->head : room);
    for (size_t index = 0; index < block_count(stage); index++) {
        struct view block = outgoing_block(stage, index);
        struct entry *entry = entry_at(manifest, index, room);
        uint64_t address = (uintptr_t)block.base;

        entry->bytes = block.bytes;
        if (lends)
            memcpy(entry->content, &address, sizeof address);
    }
}

static bool write_pieces(struct stage *stage, char *message)
{
    const struct buffer *input = &stage->call->input;
    size_t offset = stage->posted * stage->width, stride = own_stride(stage);
    bool listed = is(stage, PRIVATE_SIZES);

    /* Small blocks that follow one another go in two copies. */
    if (is(stage, SPLIT_INPUT) && !listed && !input->blocks && stride == input->block_bytes &&
        (stride <= SMALL_BLOCK || input->whole.device != HOST)) {
        size_t before = (size_t)stage->channel->rank * stride, after = before + stride;

        return stage_fill(stage, &input->whole, 0, before, message) &&
               stage_fill(stage, &input->whole, after, input->whole.bytes - after,
                          message + before);
    }
    for (size_t index = 0; index < block_count(stage); index++) {
        struct view block = outgoing_block(stage, index);
        size_t bytes = piece_length(block.bytes, offset, stage->width);
        char *piece = listed ? entry_at((struct manifest *)message, index, own_room(stage))->content
                             : message + index * stride;

        if (!stage_fill(stage, &block, offset, bytes, piece))
            return false;
    }
    return true;
}

static bool post(struct stage *stage)
{
    char *message = stage_claim(stage, stage->posted, stage->message_bytes);
    bool lends = lends_buffer(stage);

    if (!message)
        return false;
    if (lends && stage->posted > 0)
        return post_heads(stage, message);
    if (lends || is(stage, PRIVATE_SIZES))
        write_manifest(stage, (struct manifest *)message, lends);
    if (!lends && !write_pieces(stage, message))
        return false;
    stage->lent = lends;
    stage_post(stage, stage->posted++, stage->message_bytes, lends ? MESSAGE_PULL : MESSAGE_DATA);
    return true;
}

static bool read_message(struct stage *stage, int rank)
{
    const char *message = stage->channel->messages[rank];
    struct view to = call_output_from(stage->call, rank);
    size_t index = incoming_index(stage, rank), offset = stage->read * stage->width;
    size_t stride = min_size(stage->width, round_up(to.bytes, sizeof(uint64_t)));

    if (stage->channel->peers[rank].kind == MESSAGE_PULL)
        return pull_tail(stage, rank, &to);
    if (stage->head > 0)
        return stage_deliver(stage, &to, 0, min_size(stage->head, to.bytes),
                             message + index * stage->head);
    return stage_deliver(stage, &to, offset, piece_length(to.bytes, offset, stage->width),
                         is(stage, PRIVATE_SIZES) ? incoming_entry(stage, rank)->content
                                                  : message + index * stride);
}

/* Nothing is read until every size has been found right. */
static bool read_manifests(struct stage *stage)
{
    const struct channel *channel = stage->channel;

    if (!collect_manifests(stage))
        return false;
    for (int rank = 0; rank < channel->size; rank++) {
        const struct manifest *manifest = channel->messages[rank];

        if (!has_manifest(stage, rank))
            continue;
        stage->rounds = max_size(stage->rounds, manifest->rounds);
        if (reads(stage) &&
            !stage_check_size(stage, rank, incoming_entry(stage, rank)->bytes, channel->rank,
                              call_output_from(stage->call, rank).bytes))
            return false;
    }
    return true;
}

/* In the first round all writers post, and afterwards only those with a staged block left, or
 * with the heads of lent ones. */
static bool has_more(const struct stage *stage, int rank, size_t round)
{
    if (stage->head > 0)
        return round == 1;
    return rank != stage->channel->rank &&
           (round == 0 || stage->channel->peers[rank].kind != MESSAGE_PULL) &&
           call_output_from(stage->call, rank).bytes > round * stage->width;
}

static bool read_round(struct stage *stage, bool *more)
{
    struct channel *channel = stage->channel;
    size_t round = stage->read;
    int from = 0, to = 0;

    sources(stage, &from, &to);
    if (round == 0 &&
        !(is(stage, PRIVATE_SIZES) ? read_manifests(stage)
                                   : !reads(stage) || stage_collect(stage, 0, from, to)))
        return false;
    if (!reads(stage))
        return true;
    for (int rank = from; round > 0 && rank < to; rank++)
        if (has_more(stage, rank, round) && !stage_peek(stage, round, rank))
            return false;

    /* Each reader starts at a different writer. */
    for (int count = to - from; stage->source < count; stage->source++) {
        int rank = count > 1 ? channel->rank + stage->source : from;

        rank -= rank < to ? 0 : count;
        if (has_more(stage, rank, round) && !read_message(stage, rank))
            return false;
    }
    stage->source = 0;
    for (int rank = from; stage->rounds > 1 && rank < to && !*more; rank++)
        *more = has_more(stage, rank, round + 1);
    return true;
}

/* Copies up to byte `end`. Buffers that are not plain go in one piece, once all is asked for. */
static bool copy_own_block(struct stage *stage, size_t end)
{
    const struct call *call = stage->call;
    int self = stage->channel->rank;

    if (!call_has_input(call, self) || !call_has_output(call, self))
        return true;
    struct view from = call_input_for(call, self), to = call_output_from(call, self);
    size_t start = stage->own_copied;
    bool plain = view_is_plain(&from) && view_is_plain(&to);

    if (start >= min_size(end, to.bytes) || views_are_same(&from, &to) ||
        (!plain && end < SIZE_MAX))
        return true;
    stage->own_copied = min_size(end, to.bytes);
    if (!plain)
        return stage_check(stage, view_copy(&to, &from));
    return stage_deliver(stage, &to, start, stage->own_copied - start, from.base + start);
}

static bool await_readers(struct stage *stage)
{
    struct channel *channel = stage->channel;

    return channel_all_consumed(channel, channel->round) && stage_finish(stage, stage->rounds);
}

bool move_in_pieces(struct stage *stage)
{
    size_t to_post = own_rounds(stage);

    while (stage->read < stage->rounds || stage->posted < to_post) {
        bool more = false;

        while (stage->posted < min_size(stage->read + 2, to_post) && post(stage))
            ;
        /* A reader has to wait anyway, and what it has just posted is still in its cache. */
        if (reads(stage) &&
            !copy_own_block(stage, stage->lent ? SIZE_MAX : (stage->read + 1) * stage->width))
            return false;
        /* In place, a piece may be overwritten only after it has been posted. */
        if (stage->status != TUTTI_OK || stage->posted < min_size(stage->read + 1, to_post) ||
            (stage->read < stage->rounds && !read_round(stage, &more)))
            return false;
        if (stage->read < stage->rounds) {
            stage->read = more ? stage->read + 1 : stage->rounds;
            stage_consume(stage, stage->read - 1);
        }
    }
    if (!copy_own_block(stage, SIZE_MAX))
        return false;
    if (!stage->lent)
        return stage_finish(stage, stage->rounds);
    stage->path = "single-copy";
    return stage_enter(stage, await_readers);
}

void prepare_move_in_pieces(struct stage *stage)
{
    size_t largest = call_largest_block(stage->call), blocks = block_count(stage);
    size_t header = is(stage, PRIVATE_SIZES) ? (blocks + 1) * CACHE_LINE : 0;

    stage->copying = move_in_pieces;
    stage->width = (stage->channel->chunk - header) / blocks / CACHE_LINE * CACHE_LINE;
    if (is(stage, FROM_ROOT | TO_ROOT) && !is(stage, PRIVATE_SIZES))
        stage->width =
            min_size(stage->width, max_size(SMALLEST_PIECE, round_up(largest / CELLS, CACHE_LINE)));
    stage->head = writes(stage) ? head_bytes(stage) : 0;
    stage->rounds = is(stage, PRIVATE_SIZES) || largest <= stage->width
                        ? max_size(1, own_rounds(stage))
                        : divide_up(largest, stage->width);
    if (!writes(stage)) {
        stage->message_bytes = 0;
    } else if (lends_buffer(stage)) {
        stage->message_bytes =
            max_size(manifest_bytes(stage, sizeof(uint64_t)), blocks * stage->head);
        /* Beside blocks that the kernel writes through the cache, going past it only costs. */
        stage->bypass &= !is(stage, SPLIT_OUTPUT);
    } else if (is(stage, PRIVATE_SIZES)) {
        stage->message_bytes = manifest_bytes(stage, own_room(stage));
    } else {
        stage->message_bytes = blocks * own_stride(stage);
    }
}
