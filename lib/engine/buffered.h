/* Lets a small blocking MPI call in which this rank only sends return before its peers have called,
 * as MPI libraries' eager messages do. If it is not over soon, the engine finishes it from a copy
 * of its input, and the communicator's later calls wait their turn behind it. */
#ifndef TUTTI_ENGINE_BUFFERED_H
#define TUTTI_ENGINE_BUFFERED_H

#include "engine/operation.h"

#define BUFFERED_BLOCK_BYTES (4 * KIB)
#define BUFFERED_BYTES (32 * KIB)

/* False if the call should block after all. Nothing has happened then. */
bool run_buffered(const struct request *request, tutti_comm *comm, tutti_status *status);

/* Waits until the engine has finished all such calls of this process. */
void buffered_flush(void);

/* An empty call meets its peers only to be checked. */
static inline bool only_sends(const tutti_comm *comm, const struct call *call)
{
    if (collective_is(call->collective, FROM_ROOT | TO_ROOT) &&
        collective_is(call->collective, FROM_ROOT) == (call->root == comm->team.rank))
        return true;
    return unlikely(call->input.block_bytes == 0) && call_is_empty(call);
}

/* Most such calls find room in the node's channel, and need no copy. */
static inline bool should_buffer(tutti_comm *comm, const struct call *call)
{
    if (!only_sends(comm, call) || comm->caller == 0 ||
        call->input.block_bytes > BUFFERED_BLOCK_BYTES ||
        call->input.whole.bytes > BUFFERED_BYTES || call_device(call) != HOST ||
        (call->reducer && call->reducer->op == OP_USER) || comm->team.size == 1)
        return false;
    return unlikely(atomic_load_explicit(&engine_of(comm)->queued, memory_order_acquire) > 0 ||
                    call_is_empty(call) || !operation_runs_as_node_coll(comm, call) ||
                    !node_coll_can_post(comm->channel, call));
}

#endif
