/* Cuts a call into segments, and presents each to its plan as a call of its own.
 *
 * Plans reduce flat host memory in partial form. A reduction's buffer that is anything else gets a
 * shadow for each segment, which is loaded before the plan runs or stored after it. A segment of a
 * reduce-scatter is a piece of every block. Moves work on the buffers as they are.
 */
#ifndef TUTTI_EXEC_SEGMENTS_H
#define TUTTI_EXEC_SEGMENTS_H

#include "call/unpacker.h"
#include "exec/plan_run.h"

struct segmentation {
    const tutti_comm *comm;
    const struct call *call;
    size_t width; /* of a block's piece in a segment, in the buffers' bytes */
    size_t count;
    struct unpacker *unpacker; /* while stored segments are on their way into a layout on a GPU */
};

struct segment {
    struct shape shape;
    size_t offset; /* into each block */
    struct scratch *sizes, *blocks, *input_bounce, *output_bounce;
    struct pooled_queue *queue; /* while a GPU is copying a shadow */
};

/* The shape of the piece at `offset` of every block. `segment` is zeroed, or has been released. */
tutti_status segment_shape(struct segment *segment, const struct segmentation *segmentation,
                           size_t offset);

/* Sets `width` and `count`, for segments of at most `limit` bytes as a plan counts them. */
void segmentation_choose(struct segmentation *segmentation, size_t limit);

/* Gives the pass, which has its plan, its buffers. Loading and storing are over once
 * segment_settle() says so. */
tutti_status segment_load(struct segment *segment, const struct segmentation *segmentation,
                          struct plan_run *run);
tutti_status segment_store(struct segment *segment, struct segmentation *segmentation);
tutti_status segment_settle(struct segment *segment, bool *settled);

/* It waits for the GPU if it must. */
void segment_release(struct segment *segment);

#endif
