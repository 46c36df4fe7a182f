/* Moves data through shared memory, for every collective that does not reduce and for any sizes and
 * buffers.
 *
 * Each writer chooses its own protocol. It either stages a piece of each of its blocks in every
 * round, or posts their addresses once and waits until the readers have copied them. Where sizes
 * are private the first messages carry them, and all ranks read those to learn the number of
 * rounds. */
#include "coll/host/move.h"

#include "base/error.h"
#include "shm/thresholds.h"

/* Returns the number of rounds in which this rank posts. */
static size_t own_rounds(const struct node_coll *coll)
{
    if (!writes(coll))
        return 0;
    size_t bytes = coll->call->input.block_bytes;
    if (coll->exposure != STAGED)
        return coll->head > 0 ? 2 : 1;
    return bytes <= coll->width ? 1 : divide_up(bytes, coll->width);
}

static void write_header(const struct node_coll *coll, struct move_header *header, bool exposes)
{
    size_t room = exposes ? sizeof(uint64_t) : own_room(coll);

    header->rounds = (uint32_t)own_rounds(coll);
    header->room = (uint32_t)(exposes ? coll->head : room);
    for (size_t index = 0; index < block_count(coll); index++) {
        struct view block = outgoing_block(coll, index);
        struct move_entry *entry = entry_at(header, index, room);
        uint64_t address = node_coll_address_of(coll, block.base);

        entry->bytes = block.bytes;
        if (exposes)
            memcpy(entry->content, &address, sizeof address);
    }
}

/* See shm/reclaim.h. It gains nothing among a few ranks, and a line that is written past the cache
 * need not be owned. */
static bool reclaims(const struct node_coll *coll)
{
    return coll->channel->size > FEW_RANKS && !is(coll, SPLIT_INPUT | FROM_ROOT | TO_ROOT) &&
           coll->exposure == STAGED && coll->message_bytes > CELL_PAYLOAD &&
           !fill_bypasses(node_coll_fill_policy(coll));
}

static void write_pieces(struct node_coll *coll, char *message)
{
    const struct buffer *input = &coll->call->input;
    size_t offset = coll->posted * coll->width, stride = own_stride(coll);
    bool has_entries = is(coll, PRIVATE_SIZES);

    /* Small contiguous blocks need only two copies, one on each side of this rank's own block. */
    if (is(coll, SPLIT_INPUT) && !has_entries && !input->blocks && stride == input->block_bytes &&
        stride <= SMALL_BLOCK) {
        size_t before = (size_t)coll->channel->rank * stride, after = before + stride;

        node_coll_fill(coll, &input->whole, 0, before, message);
        node_coll_fill(coll, &input->whole, after, input->whole.bytes - after, message + before);
        return;
    }
    for (size_t index = 0; index < block_count(coll); index++) {
        struct view block = outgoing_block(coll, index);
        size_t bytes = piece_length(block.bytes, offset, coll->width);
        char *piece = has_entries
                          ? entry_at((struct move_header *)message, index, own_room(coll))->content
                          : message + index * stride;

        node_coll_fill(coll, &block, offset, bytes, piece);
        if (reclaims(coll))
            reclaim_add(&coll->channel->to_reclaim, coll->channel->round + coll->posted, piece,
                        bytes);
    }
}

static bool post(struct node_coll *coll)
{
    char *message = node_coll_claim(coll, coll->posted, coll->message_bytes);
    bool exposes = coll->exposure != STAGED;

    if (!message)
        return false;
    if (exposes && coll->posted > 0) {
        post_heads(coll, message);
    } else if (exposes) {
        write_header(coll, (struct move_header *)message, true);
        node_coll_post_addresses(coll, coll->posted++, coll->message_bytes);
    } else {
        if (is(coll, PRIVATE_SIZES))
            write_header(coll, (struct move_header *)message, false);
        write_pieces(coll, message);
        node_coll_post(coll, coll->posted++, coll->message_bytes, MESSAGE_DATA);
    }
    return true;
}

/* A rank reads size - 1 bytes for each that it has posted, so this keeps pace with its messages. */
static void deliver_and_reclaim(struct node_coll *coll, const struct view *to, size_t offset,
                                size_t bytes, const char *from)
{
    struct channel *channel = coll->channel;

    for (size_t done = 0; done < bytes; done += RECLAIM_STEP) {
        size_t step = piece_length(bytes, done, RECLAIM_STEP);

        reclaim_some(&channel->to_reclaim, node_coll_consumed_before(coll, coll->read),
                     divide_up(step, (size_t)channel->size - 1));
        node_coll_deliver(coll, to, offset + done, step, from + done);
    }
}

static bool read_message(struct node_coll *coll, int rank)
{
    const char *message = coll->channel->messages[rank];
    struct view to = call_output_from(coll->call, rank);
    size_t index = incoming_index(coll, rank), offset = coll->read * coll->width;
    size_t stride = min_size(coll->width, round_up(to.bytes, sizeof(uint64_t)));

    if (coll->channel->peers[rank].kind == MESSAGE_ADDRESSES)
        return get_tail(coll, rank, &to);
    if (coll->head > 0)
        node_coll_deliver(coll, &to, 0, min_size(coll->head, to.bytes),
                          message + index * coll->head);
    else if (reclaims(coll))
        deliver_and_reclaim(coll, &to, offset, piece_length(to.bytes, offset, coll->width),
                            message);
    else
        node_coll_deliver(coll, &to, offset, piece_length(to.bytes, offset, coll->width),
                          is(coll, PRIVATE_SIZES) ? incoming_entry(coll, rank)->content
                                                  : message + index * stride);
    return true;
}

/* No data is read until every size has been checked. */
static bool read_headers(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;

    if (!collect_headers(coll))
        return false;
    for (int rank = 0; rank < channel->size; rank++) {
        const struct move_header *header = channel->messages[rank];

        if (!has_header(coll, rank))
            continue;
        coll->rounds = max_size(coll->rounds, header->rounds);
        if (reads(coll) &&
            !node_coll_check_size(coll, rank, incoming_entry(coll, rank)->bytes, channel->rank,
                                  call_output_from(coll->call, rank).bytes))
            return false;
    }
    return true;
}

/* Returns whether `rank` posts something for this rank in `round`. All writers post in the first
 * round. Later only those post that have part of a staged block left, or the heads of exposed
 * blocks. */
static bool has_more(const struct node_coll *coll, int rank, size_t round)
{
    if (coll->head > 0)
        return round == 1;
    return rank != coll->channel->rank &&
           (round == 0 || coll->channel->peers[rank].kind != MESSAGE_ADDRESSES) &&
           call_output_from(coll->call, rank).bytes > round * coll->width;
}

static bool read_round(struct node_coll *coll, bool *more)
{
    struct channel *channel = coll->channel;
    size_t round = coll->read;
    int from = 0, to = 0;

    source_range(coll, &from, &to);
    if (round == 0 &&
        !(is(coll, PRIVATE_SIZES) ? read_headers(coll)
                                  : !reads(coll) || node_coll_collect(coll, 0, from, to)))
        return false;
    if (!reads(coll))
        return true;
    for (int rank = from; round > 0 && rank < to; rank++)
        if (has_more(coll, rank, round) && !node_coll_peek(coll, round, rank))
            return false;

    /* Each reader starts at a different writer. */
    for (int count = to - from; coll->source < count; coll->source++) {
        int rank = count > 1 ? channel->rank + coll->source : from;

        rank -= rank < to ? 0 : count;
        if (has_more(coll, rank, round) && !read_message(coll, rank))
            return false;
    }
    coll->source = 0;
    for (int rank = from; coll->rounds > 1 && rank < to && !*more; rank++)
        *more = has_more(coll, rank, round + 1);
    return true;
}

/* Copies this rank's own block up to byte `end`. A buffer that is not plain is copied in one piece,
 * when `end` is SIZE_MAX. */
static bool copy_own_block(struct node_coll *coll, size_t end)
{
    const struct call *call = coll->call;
    int self = coll->channel->rank;

    if (!call_has_input(call, self) || !call_has_output(call, self))
        return true;
    struct view from = call_input_for(call, self), to = call_output_from(call, self);
    size_t start = coll->own_copied;
    bool plain = view_is_plain(&from) && view_is_plain(&to);

    if (start >= min_size(end, to.bytes) || views_are_same(&from, &to) ||
        (!plain && end < SIZE_MAX))
        return true;
    coll->own_copied = min_size(end, to.bytes);
    if (!plain)
        return node_coll_check(coll, view_copy(&to, &from));
    node_coll_deliver(coll, &to, start, coll->own_copied - start, from.base + start);
    return true;
}

static bool await_readers(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    return channel_all_consumed(channel, channel->round) && node_coll_finish(coll, coll->rounds);
}

bool move_in_pieces(struct node_coll *coll)
{
    size_t to_post = own_rounds(coll);

    while (coll->read < coll->rounds || coll->posted < to_post) {
        bool more = false;

        while (coll->posted < min_size(coll->read + 2, to_post) && post(coll))
            ;
        /* A reader has to wait anyway, and what it has just posted is still in its cache. */
        if (reads(coll) &&
            !copy_own_block(coll, coll->exposed ? SIZE_MAX : (coll->read + 1) * coll->width))
            return false;
        /* In place, a piece may be overwritten only after it has been posted. */
        if (coll->status != TUTTI_OK || coll->posted < min_size(coll->read + 1, to_post) ||
            (coll->read < coll->rounds && !read_round(coll, &more)))
            return false;
        if (coll->read < coll->rounds) {
            coll->read = more ? coll->read + 1 : coll->rounds;
            node_coll_consume(coll, coll->read - 1);
        }
    }
    if (!copy_own_block(coll, SIZE_MAX))
        return false;
    if (!coll->exposed)
        return node_coll_finish(coll, coll->rounds);
    return node_coll_enter(coll, await_readers);
}

void prepare_move_in_pieces(struct node_coll *coll)
{
    size_t largest = call_largest_block(coll->call), blocks = block_count(coll);
    size_t header = is(coll, PRIVATE_SIZES) ? (blocks + 1) * CACHE_LINE : 0;

    coll->copying = move_in_pieces;
    coll->width = (coll->channel->chunk - header) / blocks / CACHE_LINE * CACHE_LINE;
    if (is(coll, FROM_ROOT | TO_ROOT) && !is(coll, PRIVATE_SIZES))
        coll->width =
            min_size(coll->width, max_size(SMALLEST_PIECE, round_up(largest / CELLS, CACHE_LINE)));
    if (writes(coll) && coll->posted == 0)
        choose_to_expose_blocks(coll);
    coll->rounds = is(coll, PRIVATE_SIZES) || largest <= coll->width
                       ? max_size(1, own_rounds(coll))
                       : divide_up(largest, coll->width);
    if (!writes(coll)) {
        coll->message_bytes = 0;
    } else if (coll->exposure != STAGED) {
        coll->message_bytes = max_size(header_bytes(coll, sizeof(uint64_t)), blocks * coll->head);
        /* The kernel writes the other blocks through the cache, so bypassing it only costs time. */
        coll->bypass &= coll->exposure == ZERO_COPY || !is(coll, SPLIT_OUTPUT);
    } else if (is(coll, PRIVATE_SIZES)) {
        coll->message_bytes = header_bytes(coll, own_room(coll));
    } else {
        coll->message_bytes = blocks * own_stride(coll);
    }
}
