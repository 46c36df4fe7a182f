/* Ranks of one process that share a GPU also share its few hardware channels, where one rank's wait
 * holds back the work of another that would end it. So where they crowd the GPU and threads drive
 * them, each waits on the host, before it queues a wait, until the others have queued their heads.
 * So it does before a wait on the GPU's one legacy default stream.
 */
#ifndef TUTTI_ENGINE_STREAM_NEIGHBOURS_H
#define TUTTI_ENGINE_STREAM_NEIGHBOURS_H

#include "engine/operation.h"

static inline bool neighbours_share_a_gpu(const tutti_comm *comm)
{
    return unlikely(comm->world->most_on_a_gpu > 1);
}

bool neighbours_crowd_a_gpu(const tutti_comm *comm);
bool neighbours_share_stream(const tutti_comm *comm, tutti_stream stream);

/* All that the operation's peers need of this rank's queue is queued. */
void neighbours_announce(const struct operation *operation);

/* Returns once that is so for its peers, or once `done` is set. */
void neighbours_await(const struct operation *operation, struct device_signal done,
                      bool shared_stream);

#endif
