/* Ranks of one process that share a GPU, each on a thread of its own, also share its hardware
 * queues, and may share its legacy default stream. A rank's next job could then hold up another's
 * kernel, which its own waits for. So in those cases a call returns only once its peers have
 * launched. */
#ifndef TUTTI_ENGINE_STREAM_SHARED_GPU_H
#define TUTTI_ENGINE_STREAM_SHARED_GPU_H

#include "engine/stream/stream_call.h"

static inline bool shared_gpu_shares_stream(const tutti_comm *comm, tutti_stream stream)
{
    return unlikely(comm->world->most_on_a_gpu > 1) && device_stream_is_legacy(stream);
}

/* Tells the peers that this thread has launched the operation. */
void shared_gpu_announce(const struct operation *operation);

/* Waits for the peers' launches, before `stream` (or TUTTI_NO_STREAM) waits for the operation. */
void shared_gpu_await(const struct operation *operation, tutti_stream stream);

#endif
