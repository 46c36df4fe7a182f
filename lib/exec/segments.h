/* Cuts a call into segments, and presents each to its plan as a call of its own.
 *
 * Plans reduce flat host memory in partial form. A reduction's buffer that is anything else gets a
 * shadow for each segment, which is loaded before the plan runs or stored after it. A segment of a
 * reduce-scatter is a piece of every block. Moves work on the buffers as they are.
 */
#ifndef TUTTI_EXEC_SEGMENTS_H
#define TUTTI_EXEC_SEGMENTS_H

#include "exec/plan_run.h"
#include "call/unpacker.h"

struct cutting {
    const tutti_comm *comm;
    const struct call *call;
    size_t width; /* of a block's piece in a segment, in the buffers' bytes */
    size_t count;
    struct unpacker *unpacker; /* while stored segments are on their way into a layout on a GPU */
};

struct piece {
    struct shape shape;
    size_t offset; /* into each block */
    struct scratch *sizes, *blocks, *input_shadow, *output_shadow;
    struct pooled_queue *queue; /* while a GPU is copying a shadow */
};

/* The shape of the piece at `offset` of every block. `piece` is zeroed, or has been released. */
tutti_status piece_shape(struct piece *piece, const struct cutting *cutting, size_t offset);

/* Sets `width` and `count`, for segments of at most `limit` bytes as a plan counts them. */
void cutting_choose(struct cutting *cutting, size_t limit);

/* Gives the pass, which has its plan, its buffers. Loading and storing are over once piece_settle()
 * says so. */
tutti_status piece_load(struct piece *piece, const struct cutting *cutting, struct pass *pass);
tutti_status piece_store(struct piece *piece, struct cutting *cutting);
tutti_status piece_settle(struct piece *piece, bool *settled);

/* It waits for the GPU if it must. */
void piece_release(struct piece *piece);

#endif
