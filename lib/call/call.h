/* One rank's part in one operation, checked and in packed bytes. Every path works from this. */
#ifndef TUTTI_CALL_CALL_H
#define TUTTI_CALL_CALL_H

#include "base/collective.h"
#include "call/view.h"

#define SIZE_MISMATCH_FORMAT "rank %d sends %zu B where rank %d expects %zu B"
#define MIXED_MEMORY_FORMAT                                                                        \
    "rank %d is on a stream with GPU buffers, but those of rank %d are on the host, or on "        \
    "another GPU than before; TUTTI_STREAM_DIRECT=0 allows that"

/* One side of a call. A side that this rank does not have is empty and on the host. */
struct buffer {
    struct view whole; /* with `blocks`: their total size, their device, a type if any has one */
    const struct view *blocks; /* NULL if they are equal and follow one another */
    int block_count;     /* of `blocks`: one for each rank, or for each neighbour; 0 without them */
    size_t block_bytes;  /* the largest block; set on every rank where sizes are equal */
    uint64_t allocation; /* a device buffer's ID if peers may map it, else 0 */
};

/* In place, the missing side is filled in as the part of the other that stands for it. A broadcast
 * has an input on the root and an output elsewhere. */
struct call {
    enum collective collective;
    int root; /* or the peer of a send or receive */
    bool in_place;
    bool bounces;   /* it runs on a copy of its input; see bounce.h */
    bool scattered; /* some side's blocks belong to different buffers, so peers cannot map it */
    struct buffer input, output;
    struct command_queue *queue; /* NULL if its operation has nothing to do with a GPU */
    /* Reductions only. */
    const struct reducer *reducer;
    unsigned form;
    size_t element_bytes;
};

static inline struct view buffer_block(const struct buffer *buffer, int block)
{
    if (buffer->blocks)
        return buffer->blocks[block];
    return view_slice(&buffer->whole, (size_t)block * buffer->block_bytes, buffer->block_bytes);
}

/* The part of the input that is meant for `rank`. */
static inline struct view call_input_for(const struct call *call, int rank)
{
    return collective_is(call->collective, SPLIT_INPUT) ? buffer_block(&call->input, rank)
                                                        : call->input.whole;
}

/* The part of the output that comes from `rank`. */
static inline struct view call_output_from(const struct call *call, int rank)
{
    return collective_is(call->collective, SPLIT_OUTPUT) ? buffer_block(&call->output, rank)
                                                         : call->output.whole;
}

static inline bool call_has_input(const struct call *call, int rank)
{
    return !collective_is(call->collective, FROM_ROOT) || rank == call->root;
}

static inline bool call_has_output(const struct call *call, int rank)
{
    if (call->collective == BROADCAST)
        return rank != call->root;
    if (call->collective == EXSCAN)
        return rank != 0;
    return !collective_is(call->collective, TO_ROOT) || rank == call->root;
}

/* How many ranks, from rank 0 on, go into `rank`'s result. */
static inline int call_operands(const struct call *call, int rank, int size)
{
    if (call->collective == SCAN)
        return rank + 1;
    return call->collective == EXSCAN ? rank : size;
}

/* The largest block that this rank knows of. Unless sizes are private, all ranks find the same. */
static inline size_t call_largest_block(const struct call *call)
{
    return max_size(call->input.block_bytes, call->output.block_bytes);
}

/* Whether all ranks know that there is nothing to do. */
static inline bool call_is_empty(const struct call *call)
{
    return call_largest_block(call) == 0 && call->collective != BARRIER &&
           !collective_is(call->collective, PRIVATE_SIZES);
}

/* The GPU that holds either side, or HOST. */
static inline int call_device(const struct call *call)
{
    return call->input.whole.device != HOST ? call->input.whole.device : call->output.whole.device;
}

#endif
