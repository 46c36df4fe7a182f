/* Adds a batch of calls to the graph that their streams are capturing.
 *
 * A graph may be launched at any time and on any stream, without the host's knowledge. So each
 * chain has an event, which a graph waits for before its first call of that chain, and records
 * after its last. CUDA binds both at each launch, in the order of the host's calls. */
#ifndef TUTTI_ENGINE_STREAM_CAPTURE_H
#define TUTTI_ENGINE_STREAM_CAPTURE_H

#include "engine/stream/stream_call.h"

struct capture_state {
    struct scratch *earlier; /* the nodes that the first call's stream had before */
    size_t count;
};

/* The batch's jobs are queued between these two, on the stream of its first call. Afterwards no
 * stream follows them until it is joined. */
void capture_begin(struct call_batch *batch, struct device_queue *queue,
                   struct capture_state *state);
void capture_end(struct call_batch *batch, struct device_queue *queue, struct capture_state *state);

/* Makes the queue's next jobs follow `node` too. */
void capture_follow(struct device_queue *queue, device_node node);

#endif
