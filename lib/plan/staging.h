/* The layouts in which small gathers, scatters and alltoalls stage their blocks in scratch, so that
 * one message carries the blocks of whole nodes. */
#ifndef TUTTI_PLAN_STAGING_H
#define TUTTI_PLAN_STAGING_H

#include "plan/builder.h"

/* One block for each rank, sorted by node and rotated so that the node `origin` is at distance 0.
 * The region may leave out the first nodes, and begin with the one at distance `first`. */
struct rotated_blocks {
    struct region region;
    int origin, first;
};

/* Takes scratch for the nodes at distances `first` to before `end`. */
struct rotated_blocks rotated_scratch(struct builder *b, int origin, int first, int end);
struct region rotated_nodes(const struct builder *b, const struct rotated_blocks *rotated,
                            int first, int end);

/* Lists the blocks of the first node in the region, which is this rank's node. */
void rotated_list_locals(struct builder *b, const struct rotated_blocks *rotated);

/* Copies the blocks of the nodes from distance `first` on: to the output if that is split, or
 * else from the input. */
void rotated_copy(struct builder *b, const struct rotated_blocks *rotated, int first);

/* Returns the block of `rank` in the root's buffer of a gather or scatter. */
static inline struct region root_block(const struct builder *b, int rank)
{
    return gathers(b) ? output_block(b, rank) : input_block(b, rank);
}

/* Adds the part of a gather or scatter that stays in the root's node, which needs no staging. */
void rooted_within_node(struct builder *b);

/* Adds the part of an alltoall that stays in this node. */
void alltoall_within_node(struct builder *b);

/* Returns an alltoall's input, with its blocks sorted by node. */
struct region input_by_node(struct builder *b);

/* Returns the part of such an input that is for `node`. */
struct region blocks_for_node(const struct builder *b, struct region input, int node);

/* A node block is all that one node sends another in an alltoall, sorted by sender and then by
 * receiver. The region `received` holds the node blocks for this node, in the order of their
 * nodes. */
size_t node_block_bytes(const struct builder *b, int from_node, int to_node);
struct region received_scratch(struct builder *b);
struct region received_node_block(const struct builder *b, struct region received, int from_node);

/* Copies this rank's blocks from `received` to the output. */
void copy_received(struct builder *b, struct region received);

#endif
