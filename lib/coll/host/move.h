/* What the two ways of moving data share. Their messages are alike, so each rank picks its own. */
#ifndef TUTTI_COLL_HOST_MOVE_H
#define TUTTI_COLL_HOST_MOVE_H

#include "coll/node_coll.h"
#include "shm/thresholds.h"

/* Starts a message of addresses, and every message where sizes are private. An entry for each block
 * follows, so that a reader finds the size in the cache line that it fetches anyway. */
struct manifest {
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

static inline struct entry *entry_at(const struct manifest *manifest, size_t index, size_t room)
{
    size_t lead = entry_lead(room), first = max_size(lead - sizeof(struct entry), sizeof *manifest);

    return (struct entry *)((const char *)manifest + first + index * (lead + room));
}

static inline bool is(const struct stage *stage, unsigned traits)
{
    return collective_is(stage->call->collective, traits);
}

/* The blocks in a message. Its writer's own is left out. */
static inline size_t block_count(const struct stage *stage)
{
    return is(stage, SPLIT_INPUT) ? (size_t)stage->channel->size - 1 : 1;
}

/* The part of the input that is block `index` of this rank's message. */
static inline struct view outgoing_block(const struct stage *stage, size_t index)
{
    return call_input_for(stage->call, (int)index + ((int)index >= stage->channel->rank));
}

/* Which block of the message of `writer` is for this rank. */
static inline size_t incoming_index(const struct stage *stage, int writer)
{
    int self = stage->channel->rank;

    return is(stage, SPLIT_INPUT) ? (size_t)(self - (self > writer)) : 0;
}

/* With its entries. */
static inline size_t manifest_bytes(const struct stage *stage, size_t room)
{
    return sizeof(struct manifest) + block_count(stage) * (entry_lead(room) + room);
}

/* Whether some other rank wants the input of `rank`. */
static inline bool is_writer(const struct stage *stage, int rank)
{
    return call_has_input(stage->call, rank) && !(is(stage, TO_ROOT) && rank == stage->call->root);
}

static inline bool writes(const struct stage *stage)
{
    return is_writer(stage, stage->channel->rank);
}

static inline bool reads(const struct stage *stage)
{
    const struct call *call = stage->call;
    int self = stage->channel->rank;

    return call_has_output(call, self) && !(is(stage, FROM_ROOT) && self == call->root);
}

static inline size_t own_stride(const struct stage *stage)
{
    return min_size(stage->width, round_up(stage->call->input.block_bytes, sizeof(uint64_t)));
}

static inline size_t own_room(const struct stage *stage)
{
    size_t stride = own_stride(stage);

    return stride > SMALL_BLOCK ? round_up(stride, CACHE_LINE) : stride;
}

static inline void sources(const struct stage *stage, int *from, int *to)
{
    *from = is(stage, FROM_ROOT) ? stage->call->root : 0;
    *to = is(stage, FROM_ROOT) ? stage->call->root + 1 : stage->channel->size;
}

static inline bool has_manifest(const struct stage *stage, int rank)
{
    return rank != stage->channel->rank && is_writer(stage, rank);
}

/* Where sizes are private, every rank needs the first message of every writer. */
static inline bool collect_manifests(struct stage *stage)
{
    int root = stage->call->root, from = 0, to = 0;

    sources(stage, &from, &to);
    if (is(stage, TO_ROOT) && root != stage->channel->rank)
        return stage_collect(stage, 0, from, root) && stage_collect(stage, 0, root + 1, to);
    return stage_collect(stage, 0, from, to);
}

/* Of the collected message of `rank`. */
static inline const struct entry *incoming_entry(const struct stage *stage, int rank)
{
    const struct manifest *manifest = stage->channel->messages[rank];
    bool lent = stage->channel->peers[rank].kind == MESSAGE_PULL;

    return entry_at(manifest, incoming_index(stage, rank),
                    lent ? sizeof(uint64_t) : manifest->room);
}

/* Lending. `stage->head` must be set from head_bytes() before the rest are called. */
size_t head_bytes(const struct stage *stage);
bool lends_buffer(const struct stage *stage);
bool post_heads(struct stage *stage, char *message);
bool pull_tail(struct stage *stage, int rank, const struct view *to);

/* For any sizes and buffers. */
void prepare_move_in_pieces(struct stage *stage);
stage_phase move_in_pieces;

#endif
