/* Divides a call into segments, and presents each to its plan as a call of its own.
 *
 * Plans reduce contiguous host memory in partial form. Any other buffer of a reduction gets a
 * bounce buffer for each segment, which is loaded before the plan runs or stored after it. A
 * segment of a reduce-scatter is a piece of every block. Collectives that do not reduce work on the
 * buffers as they are. */
#ifndef TUTTI_EXEC_SEGMENTS_H
#define TUTTI_EXEC_SEGMENTS_H

#include "call/unpacker.h"
#include "exec/plan_run.h"

struct segmentation {
    const tutti_comm *comm;
    const struct call *call;
    size_t width; /* of a block's piece in a segment, in the buffers' bytes */
    size_t count;
    struct unpacker *unpacker; /* while stored segments are being unpacked on a GPU */
};

struct segment {
    struct shape shape;
    size_t offset; /* into each block */
    struct scratch *sizes, *blocks, *input_bounce, *output_bounce;
    struct pooled_queue *queue; /* while a GPU copies to or from a bounce buffer */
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
tutti_status segment_store(struct segment *segment, struct segmentation *segmentation);
tutti_status segment_poll(struct segment *segment, bool *idle);

/* Frees the segment's memory, after waiting for any GPU copy that uses it. */
void segment_release(struct segment *segment);

#endif
