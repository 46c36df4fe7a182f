/* A plan lists the steps that one rank takes in one collective. An algorithm is a pure function
 * that writes a plan, and the executor runs it. All sizes are in packed bytes.
 *
 * Steps start in order. A send or receive step only starts its message, which is known to be
 * complete after the next fence. Until then its region may not be written, and a receive's region
 * may not be read. The end of a plan is a fence. Every other step completes before the next starts.
 * A send may wait for its receive. The nth send from one rank to another matches the nth receive
 * there, and their sizes are equal, zero included.
 *
 * T(first, end) is the fixed tree in which a reduction combines its operands. data/reduce.h defines
 * it. */
#ifndef TUTTI_PLAN_PLAN_H
#define TUTTI_PLAN_PLAN_H

#include "base/collective.h"
#include "plan/team.h"

enum { SEGMENTS_AT_ONCE = 4 };

/* The sizes of a buffer's blocks. */
struct sizes {
    size_t each;        /* if `list` is NULL */
    const size_t *list; /* by rank, for a split buffer of a collective that VARIES */
};

/* All that an algorithm may know of a call.
 *
 * The executor cuts reductions and broadcasts into segments, and presents each as a call of its own
 * on contiguous host memory. Their plans may hold two node steps at most: one that no send or
 * receive precedes, and one that none follows. A plan with `by_blocks` may hold any number. A
 * broadcast has only an output.
 *
 * In an in-place allreduce, scan or exscan, and at the root of an in-place reduce, the input is the
 * same memory as the output. A reduce-scatter is never in place. In an in-place allgather, and at
 * the root of an in-place gather, there is no input, and the rank's block is in the output already.
 * The root of an in-place scatter has no output. In an in-place alltoall the input is the same
 * memory as the output, on all ranks. */
struct shape {
    enum collective collective;
    int root;
    bool in_place;
    bool rank_order; /* operands combine as T(0, size) over ranks, not first within nodes */
    size_t unit;     /* a reduction is cut at multiples of this only; otherwise 1 */
    /* Where sizes are equal for all ranks, `each` is set on both sides and on every rank. */
    struct sizes input, output;
    const size_t *node_counts; /* the result of the count exchange, by local rank */
    size_t node_counts_length;
};

/* A plan never writes AREA_INPUT, nor touches a buffer that the collective does not give its rank.
 * It may keep partial results in AREA_OUTPUT. */
enum area { AREA_INPUT, AREA_OUTPUT, AREA_SCRATCH };

/* `block` is 0 and `offset` counts from the start of the whole buffer, except in a split buffer of
 * a collective that VARIES and does not reduce, or of a plan `by_blocks`: there a region lies
 * within one block. */
struct region {
    enum area area;
    int block;
    size_t offset, bytes;
};

enum step_kind {
    STEP_SEND,   /* `from` to `peer` */
    STEP_RECV,   /* `to` from `peer` */
    STEP_FENCE,  /* waits for the sends and receives so far */
    STEP_COPY,   /* `from` to `to`, which do not overlap */
    STEP_REDUCE, /* to = T(0, count) over the listed regions; `to` may be exactly one of them */
    STEP_NODE    /* `collective` among all ranks of this node, on its tuned path */
};

/* A message in scratch may start with a header of block sizes. Its step then lists one region for
 * each entry, which stands for the block that the rank `block` sends, or in a scatter receives. The
 * send writes their sizes into the header, and the receive fails if they differ from the sizes that
 * it lists. To be able to tell, the receive accepts a message of any size that fits `from`, which
 * starts where `to` does. */
#define HEADER_ENTRY_BYTES sizeof(size_t)

/* A node step reads `from` and writes `to`; a broadcast uses `to` alone. A side that the collective
 * splits is listed instead, as one region for each rank of the node: the input's regions first.
 * Only the root lists a side that only the root has, but where sizes are equal `from.bytes` and
 * `to.bytes` give a block's size on every rank. Input and output do not overlap, except that:
 *   - in an allreduce, a reduce or a scan, `from` and `to` may be the same region;
 *   - in a gather, scatter or allgather, a rank's own block may be the same region on both sides;
 *   - in an alltoall, all blocks may be, on all ranks at once.
 * Every rank of the node takes the same node steps in the same order. Sends and receives that have
 * been started advance meanwhile. */
struct step {
    enum step_kind kind;
    enum collective collective;
    int peer; /* a rank; in a node step, the root's local rank */
    int tag;  /* how many sends to `peer`, or receives from it, come before this one */
    struct region from, to;
    int first, count; /* the listed regions, in the plan's `regions` */
};

/* Zeroed before its first use. Building again reuses its memory. */
struct plan {
    enum collective collective;
    bool by_blocks; /* a reduce-scatter that takes its input's blocks wherever they lie */
    struct step *steps;
    struct region *regions;
    int step_count, region_count;
    int step_capacity, region_capacity;
    void *workspace; /* the builder's own */
    size_t workspace_bytes;
    size_t scratch_bytes;
    tutti_status status; /* the first failure while it was built */
};

struct algorithm;
struct tuning;

/* The algorithms that TUTTI_ALGORITHM forces, and the file of TUTTI_TUNING, which ranks below them.
 * Each is NULL if it is not set. */
struct forced_algorithms {
    const struct algorithm *of[COLLECTIVE_COUNT];
    struct tuning *tuning;
};
tutti_status algorithms_parse(const char *text, struct forced_algorithms *forced);

/* Finds the table's first row of that name. Letter case and spaces do not matter. */
tutti_status algorithm_find(const char *name, const struct algorithm **algorithm);

/* Chooses the same algorithm on all ranks, because it looks only at what they know to be equal. A
 * forced algorithm is taken wherever it can run the call. With `flat`, the plan has no node step.
 * Never returns NULL. */
const struct algorithm *algorithm_choose(const struct team *team, const struct shape *shape,
                                         const struct forced_algorithms *forced, bool flat);
const char *algorithm_name(const struct algorithm *algorithm);

/* Where a rank knows only its own block sizes, some algorithms need a count exchange in the node
 * before they can build a plan. Every rank of the node gives `counts_per_rank` sizes, or only the
 * local rank `root` does if that is not -1. There is no exchange if `counts_per_rank` is 0. */
struct count_exchange_args {
    int counts_per_rank, root;
    const size_t *counts; /* this rank's */
};
struct count_exchange_args algorithm_count_exchange(const struct algorithm *algorithm,
                                                    const struct team *team,
                                                    const struct shape *shape);

/* Returns the segment size: the bytes of a call that go through its plan at a time. `wanted` is the
 * user's setting, or 0. */
size_t algorithm_segment(const struct algorithm *algorithm, const struct team *team,
                         const struct shape *shape, size_t wanted);

/* Returns the largest segment for which the algorithm needs at most `scratch_bytes` on any rank. In
 * a reduce-scatter, a segment's size is that of its largest block times the number of ranks. The
 * result is equal on all ranks. It is a multiple of the unit, and is one unit even if that needs
 * more scratch. */
size_t algorithm_segment_limit(const struct algorithm *algorithm, const struct team *team,
                               const struct shape *shape, size_t scratch_bytes);

tutti_status plan_build(struct plan *plan, const struct algorithm *algorithm,
                        const struct team *team, const struct shape *shape);
void plan_release(struct plan *plan);

#endif
