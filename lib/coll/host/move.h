/* The message format and helpers of the collectives that move data without reducing it. move.c and
 * move_small.c write the same messages, so each rank chooses between them for itself. */
#ifndef TUTTI_COLL_HOST_MOVE_H
#define TUTTI_COLL_HOST_MOVE_H

#include "coll/node_coll.h"
#include "shm/thresholds.h"

/* This starts a message of addresses, and every message where sizes are private, which means that a
 * rank knows only the sizes of its own blocks. An entry for each block follows, so that a reader
 * finds the size in the cache line that it fetches anyway. */
struct move_header {
    uint32_t rounds; /* that this writer needs */
    uint32_t room;   /* for the piece in each entry; with addresses, for each block's head */
};

struct move_entry {
    uint64_t bytes; /* of the whole block */
    char content[]; /* a piece of it, or its address */
};

/* Returns the bytes before each entry's content. Large pieces start on a cache line, as some
 * processors copy far more slowly otherwise. */
static inline size_t entry_prefix_bytes(size_t room)
{
    return room > SMALL_BLOCK ? CACHE_LINE : sizeof(struct move_entry);
}

static inline struct move_entry *entry_at(const struct move_header *header, size_t index,
                                          size_t room)
{
    size_t prefix = entry_prefix_bytes(room),
           first = max_size(prefix - sizeof(struct move_entry), sizeof *header);

    return (struct move_entry *)((const char *)header + first + index * (prefix + room));
}

static inline bool is(const struct node_coll *coll, unsigned traits)
{
    return collective_is(coll->call->collective, traits);
}

/* Returns the number of blocks in a message, which leaves out the writer's own block. */
static inline size_t block_count(const struct node_coll *coll)
{
    return is(coll, SPLIT_INPUT) ? (size_t)coll->channel->size - 1 : 1;
}

/* Returns the part of the input that is block `index` of this rank's message. */
static inline struct view outgoing_block(const struct node_coll *coll, size_t index)
{
    return call_input_for(coll->call, (int)index + ((int)index >= coll->channel->rank));
}

/* Returns the index of this rank's block in the message of `writer`. */
static inline size_t incoming_index(const struct node_coll *coll, int writer)
{
    int self = coll->channel->rank;

    return is(coll, SPLIT_INPUT) ? (size_t)(self - (self > writer)) : 0;
}

/* Returns the size of a header together with its entries. */
static inline size_t header_bytes(const struct node_coll *coll, size_t room)
{
    return sizeof(struct move_header) + block_count(coll) * (entry_prefix_bytes(room) + room);
}

/* Returns whether some other rank needs the input of `rank`. */
static inline bool is_writer(const struct node_coll *coll, int rank)
{
    return call_has_input(coll->call, rank) && !(is(coll, TO_ROOT) && rank == coll->call->root);
}

static inline bool writes(const struct node_coll *coll)
{
    return is_writer(coll, coll->channel->rank);
}

static inline bool reads(const struct node_coll *coll)
{
    const struct call *call = coll->call;
    int self = coll->channel->rank;

    return call_has_output(call, self) && !(is(coll, FROM_ROOT) && self == call->root);
}

static inline size_t own_stride(const struct node_coll *coll)
{
    return min_size(coll->width, round_up(coll->call->input.block_bytes, sizeof(uint64_t)));
}

static inline size_t own_room(const struct node_coll *coll)
{
    size_t stride = own_stride(coll);

    return stride > SMALL_BLOCK ? round_up(stride, CACHE_LINE) : stride;
}

static inline void source_range(const struct node_coll *coll, int *from, int *to)
{
    *from = is(coll, FROM_ROOT) ? coll->call->root : 0;
    *to = is(coll, FROM_ROOT) ? coll->call->root + 1 : coll->channel->size;
}

static inline bool has_header(const struct node_coll *coll, int rank)
{
    return rank != coll->channel->rank && is_writer(coll, rank);
}

/* Where sizes are private, every rank needs the first message of every writer. */
static inline bool collect_headers(struct node_coll *coll)
{
    int root = coll->call->root, from = 0, to = 0;

    source_range(coll, &from, &to);
    if (is(coll, TO_ROOT) && root != coll->channel->rank)
        return node_coll_collect(coll, 0, from, root) && node_coll_collect(coll, 0, root + 1, to);
    return node_coll_collect(coll, 0, from, to);
}

/* Returns this rank's entry in the message of `rank`, which must have been collected. */
static inline const struct move_entry *incoming_entry(const struct node_coll *coll, int rank)
{
    const struct move_header *header = coll->channel->messages[rank];
    bool exposed = coll->channel->peers[rank].kind == MESSAGE_ADDRESSES;

    return entry_at(header, incoming_index(coll, rank), exposed ? sizeof(uint64_t) : header->room);
}

/* These are in move_exposed.c. The first sets a writer's `exposure` and `head`. */
void choose_to_expose_blocks(struct node_coll *coll);
void post_heads(struct node_coll *coll, char *message);
bool get_tail(struct node_coll *coll, int rank, const struct view *to);

/* These are the general path in move.c, which works for any sizes and buffers. */
void prepare_move_in_pieces(struct node_coll *coll);
node_coll_phase move_in_pieces;

#endif
