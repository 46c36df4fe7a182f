/* Aggregates small blocks into one message between a rank and a whole node. This is for the
 * collectives in which only the sender and the receiver of a block know its size. Both can tell
 * from that size whether the block is aggregated or sent directly.
 *
 * One rank of the node, the relay, sends or receives the aggregate. It knows its node's sizes from
 * the count exchange. An aggregate is always sent, and its header has the sizes of all the blocks,
 * aggregated or not. So a size mismatch is found even where the two ends expect different
 * messages. */
#ifndef TUTTI_PLAN_AGGREGATE_H
#define TUTTI_PLAN_AGGREGATE_H

#include "plan/builder.h"

/* Sets `min_direct_bytes`, so that a plan's aggregates take at most half of MEMORY_LIMIT. */
void aggregates_start(struct builder *b);

/* Returns the local rank in `node` of the relay for a rank outside that node. */
static inline int relay_for(const struct topology *topo, int node, int rank)
{
    return local_of(topo, rank) % node_size(topo, node);
}

/* Returns the block if it is aggregated, and otherwise NOTHING. */
static inline struct region if_aggregated(const struct builder *b, struct region block)
{
    return block.bytes < b->min_direct_bytes ? block : NOTHING;
}

/* An aggregate in scratch, of the blocks between the ranks of `node` and `rank`. Either `rank` is
 * this rank, or `node` is this rank's node. */
struct aggregate {
    int node, rank;
    struct region space;
};

/* Returns the most bytes that an aggregate can take, if its node has that many ranks. */
size_t aggregate_capacity(const struct builder *b, int ranks);

/* Whether the aggregate holds any bytes besides its header. */
bool aggregate_has_data(const struct builder *b, const struct aggregate *aggregate);

/* These pass the aggregate between the relay and the remote rank. */
void aggregate_send(struct builder *b, const struct aggregate *aggregate);
void aggregate_recv(struct builder *b, const struct aggregate *aggregate);

/* Called by the relay. Lists the regions of its node's blocks in the aggregate. */
void aggregate_list(struct builder *b, const struct aggregate *aggregate);

/* Called by the remote rank. Copies its blocks to the output if that is split by rank, and
 * otherwise from the input. */
void aggregate_copy(struct builder *b, const struct aggregate *aggregate);

/* Returns this rank's aggregate with another node. It lies in `spaces`, which is large enough for
 * all nodes. */
struct aggregate aggregate_with(const struct builder *b, struct region spaces, int node);

#endif
