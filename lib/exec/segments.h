/* Divides a call into segments, and presents each to its plan as a call of its own.
 *
 * Plans reduce contiguous host memory in partial form. Any other buffer of a reduction gets a
 * bounce buffer for each segment, which is loaded before the plan runs or stored after it. A
 * segment of a reduce-scatter is a piece of every block. An input on a GPU needs none if only node
 * steps read it, since the node's kernels can reduce it first. Collectives that do not reduce work
 * on the buffers as they are. */
#ifndef TUTTI_EXEC_SEGMENTS_H
#define TUTTI_EXEC_SEGMENTS_H

#include "exec/plan_run.h"

struct segmentation {
    const tutti_comm *comm;
    const struct call *call;
    size_t width; /* of a block's piece in a segment, in the buffers' bytes */
    size_t count;
};

struct segment {
    struct shape shape;
    size_t offset; /* into each block */
    struct scratch *sizes, *blocks, *input_bounce, *output_bounce;
    struct scratch *copies; /* between a GPU and a bounce buffer */
    int copy_count;         /* 0 once they are done */
};

/* Sets the shape for the piece at `offset` of every block. `segment` must be zeroed or released. */
tutti_status segment_shape(struct segment *segment, const struct segmentation *segmentation,
                           size_t offset);

/* Sets `width` and `count`, for segments of at most `limit` bytes as a plan counts them. */
void segmentation_choose(struct segmentation *segmentation, size_t limit);

/* Sets the buffers of `run`, which must already have its plan. A load or a store is complete only
 * once segment_poll() sets `idle`. */
tutti_status segment_load(struct segment *segment, const struct segmentation *segmentation,
                          struct plan_run *run);
tutti_status segment_store(struct segment *segment, const struct segmentation *segmentation);
tutti_status segment_poll(struct segment *segment, const struct segmentation *segmentation,
                          bool *idle);

/* Its copies are done, or their queue has drained. */
void segment_release(struct segment *segment);

#endif
