/* What the two ways of moving data share. Their messages are alike, so each rank picks its own. */
#ifndef TUTTI_COLL_HOST_MOVE_H
#define TUTTI_COLL_HOST_MOVE_H

#include "coll/node_coll.h"
#include "shm/thresholds.h"

/* Starts a message of addresses, and every message where sizes are private. An entry for each block
 * follows, so that a reader finds the size in the cache line that it fetches anyway. */
struct move_header {
    uint32_t rounds; /* that this writer needs */
    uint32_t room;   /* for the piece in each entry; with addresses, for each block's head */
};

struct entry {
    uint64_t bytes; /* of the whole block */
    char content[]; /* a piece of it, or its address */
};

/* What lies before each entry's content. Large pieces start on a cache line, as some processors
 * copy far more slowly otherwise. */
static inline size_t entry_lead(size_t room)
{
    return room > SMALL_BLOCK ? CACHE_LINE : sizeof(struct entry);
}

static inline struct entry *entry_at(const struct move_header *header, size_t index, size_t room)
{
    size_t lead = entry_lead(room), first = max_size(lead - sizeof(struct entry), sizeof *header);

    return (struct entry *)((const char *)header + first + index * (lead + room));
}

static inline bool is(const struct node_coll *coll, unsigned traits)
{
    return collective_is(coll->call->collective, traits);
}

/* The blocks in a message. Its writer's own is left out. */
static inline size_t block_count(const struct node_coll *coll)
{
    return is(coll, SPLIT_INPUT) ? (size_t)coll->channel->size - 1 : 1;
}

/* The part of the input that is block `index` of this rank's message. */
static inline struct view outgoing_block(const struct node_coll *coll, size_t index)
{
    return call_input_for(coll->call, (int)index + ((int)index >= coll->channel->rank));
}

/* Which block of the message of `writer` is for this rank. */
static inline size_t incoming_index(const struct node_coll *coll, int writer)
{
    int self = coll->channel->rank;

    return is(coll, SPLIT_INPUT) ? (size_t)(self - (self > writer)) : 0;
}

/* With its entries. */
static inline size_t header_bytes(const struct node_coll *coll, size_t room)
{
    return sizeof(struct move_header) + block_count(coll) * (entry_lead(room) + room);
}

/* Whether some other rank wants the input of `rank`. */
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

static inline void sources(const struct node_coll *coll, int *from, int *to)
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

    sources(coll, &from, &to);
    if (is(coll, TO_ROOT) && root != coll->channel->rank)
        return node_coll_collect(coll, 0, from, root) && node_coll_collect(coll, 0, root + 1, to);
    return node_coll_collect(coll, 0, from, to);
}

/* Of the collected message of `rank`. */
static inline const struct entry *incoming_entry(const struct node_coll *coll, int rank)
{
    const struct move_header *header = coll->channel->messages[rank];
    bool exposed = coll->channel->peers[rank].kind == MESSAGE_ADDRESSES;

    return entry_at(header, incoming_index(coll, rank), exposed ? sizeof(uint64_t) : header->room);
}

/* Lending. `stage->head` must be set from head_bytes() before the rest are called. */
size_t head_bytes(const struct node_coll *coll);
bool exposes_buffer(const struct node_coll *coll);
bool post_heads(struct node_coll *coll, char *message);
bool get_tail(struct node_coll *coll, int rank, const struct view *to);

/* For any sizes and buffers. */
void prepare_move_in_pieces(struct node_coll *coll);
node_coll_phase move_in_pieces;

#endif
