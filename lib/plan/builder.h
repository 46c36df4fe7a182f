/* The calls with which an algorithm writes the steps of its plan. The plan remembers its first
 * failure, so no step needs a check. */
#ifndef TUTTI_PLAN_BUILDER_H
#define TUTTI_PLAN_BUILDER_H

#include "base/basics.h"
#include "plan/peers.h"
#include "plan/plan.h"

/* These bound the executor's memory. The scratch of a collective that only moves data stays under
 * MEMORY_LIMIT. Between two fences a plan starts at most WINDOW sends and WINDOW receives, unless
 * their bytes stay under MEMORY_LIMIT too. */
#define MEMORY_LIMIT (4 * MIB)
enum { WINDOW = 8 };

struct builder {
    struct plan *plan;
    const struct shape *shape;
    struct topology topo;
    const struct scale *scale;
    size_t min_direct_bytes; /* smaller blocks are aggregated; see aggregate.h */
    int radix;               /* from the table */
    size_t rail_bytes;       /* from the table */

    /* A call's data is a sequence of items. They are blocks if a buffer is split by rank, and
     * otherwise units. */
    size_t items, item_bytes;
    const size_t *item_offsets; /* if their sizes differ; one past the last too */

    size_t scratch_top; /* putting an earlier value back frees what was taken since */
    int listed;         /* the first region that no step has claimed yet */
    int sends, receives;
    size_t open_bytes; /* these three count from the last fence */
};

/* Scratch is at most `copies` times the bytes of the call, plus `units` units. */
struct footprint {
    size_t copies, units;
};

/* The implementation of an algorithm, which its file defines. */
struct method {
    void (*build)(struct builder *b);
    struct footprint scratch; /* left out if scratch does not grow with the call */
    /* Replaces `scratch` where that depends on the topology, the shape or the radix. Its result is
     * equal on all ranks. */
    struct footprint (*scratch_for)(const struct builder *b);
    bool has_radix;
    bool exchanges_counts; /* it needs `node_counts`, which in the root's node are the root's */
    bool lacks_rails;      /* though it is a reduction or a broadcast */
};

void builder_start(struct builder *b);
tutti_status builder_finish(struct builder *b);

/* How many sizes each rank gives to the count exchange, in a node that is not the root's. They are
 * those of the blocks that it sends, or in a scatter receives. */
static inline int counts_per_rank(const struct shape *shape, int ranks)
{
    return collective_is(shape->collective, FROM_ROOT | TO_ROOT) ? 1 : ranks;
}

static inline const size_t *own_counts(const struct shape *shape)
{
    if (collective_is(shape->collective, FROM_ROOT))
        return &shape->output.each;
    return shape->input.list ? shape->input.list : &shape->input.each;
}

/* Whether a rooted collective is a gather, and not a scatter. */
static inline bool gathers(const struct builder *b)
{
    return collective_is(b->shape->collective, TO_ROOT);
}

/* Regions */

#define NOTHING ((struct region){.area = AREA_SCRATCH})

static inline struct region region_part(struct region whole, size_t offset, size_t bytes)
{
    return (struct region){whole.area, whole.block, whole.offset + offset, bytes};
}

static inline struct region region_slot(struct region whole, int index, size_t bytes)
{
    return region_part(whole, (size_t)index * bytes, bytes);
}

static inline size_t block_bytes(const struct sizes *sizes, int rank)
{
    return sizes->list ? sizes->list[rank] : sizes->each;
}

static inline size_t item_offset(const struct builder *b, size_t item)
{
    return b->item_offsets ? b->item_offsets[item] : item * b->item_bytes;
}

/* In an in-place call these return the memory that really holds the data, so that plan_copy() can
 * see a copy onto itself. */
struct region whole_input(const struct builder *b);
struct region whole_output(const struct builder *b);
struct region input_block(const struct builder *b, int rank);
struct region output_block(const struct builder *b, int rank);

struct region plan_scratch(struct builder *b, size_t bytes);

/* These add steps. A step that would do nothing is left out, unless it is an empty message or an
 * empty node step. */

void plan_send(struct builder *b, int peer, struct region from);
void plan_recv(struct builder *b, int peer, struct region to);
void plan_fence(struct builder *b);
void plan_copy(struct builder *b, struct region from, struct region to);

/* Fences if another message of `bytes` would overfill the window. This is safe only where the peers
 * do not wait for a later message of this rank, as in a fan-out or a fan-in. */
void plan_pace(struct builder *b, size_t bytes);

/* Whether an exchange that moves `bytes` in all must fence after its round number `round`. Ranks
 * need not agree on `bytes`: leaving out a fence holds up nobody. */
static inline bool window_ends(int round, size_t bytes)
{
    return round % WINDOW == WINDOW - 1 && bytes >= MEMORY_LIMIT;
}

/* Lists a region for the next reduce step, node step or header. */
void plan_list(struct builder *b, struct region region);
void plan_reduce(struct builder *b, struct region to);

/* Makes the listed regions the header of the last step, which is a message at the start of
 * `space`. */
void plan_header(struct builder *b, struct region space);

/* to = ours op theirs if `ours_first`, or else theirs op ours. */
void plan_combine(struct builder *b, struct region ours, struct region theirs, bool ours_first,
                  struct region to);

/* Pass NOTHING for a side that is listed, or that this rank lacks. */
void plan_node(struct builder *b, enum collective collective, int root, struct region from,
               struct region to);

#endif
