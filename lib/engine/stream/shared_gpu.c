#include "engine/stream/shared_gpu.h"

#include "base/waiter.h"

void shared_gpu_announce(const struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;

    if (likely(operation->comm->world->most_on_a_gpu <= 1))
        return;
    struct launch_record *own = windows_launch_record(channel, channel->rank);

    atomic_store(&own->thread, (uintptr_t)pthread_self());
    if (!operation_is_exchange(operation))
        atomic_store(&own->number, operation->number);
}

/* A peer that this very thread drives cannot call while it waits. Until its first call, that is
 * assumed of the thread that made it, unless a wrong guess would block their shared stream. */
static bool is_awaited(const struct operation *operation, int rank, bool shares_stream)
{
    const struct channel *channel = operation->comm->channel;
    const struct launch_record *record = windows_launch_record(channel, rank);
    uint64_t thread = atomic_load(&record->thread);

    if ((thread == 0 && !shares_stream ? channel->peers[rank].slot->creator : thread) ==
        (uintptr_t)pthread_self())
        return false;
    if (operation_is_exchange(operation))
        return rank == operation->description.call.root;
    return atomic_load(&record->number) < operation->number;
}

/* A rank takes a hardware queue for its own stream, and one for Tutti's. */
void shared_gpu_await(const struct operation *operation, tutti_stream stream)
{
    const tutti_comm *comm = operation->comm;
    const struct stream_call *call = operation->stream_call;
    bool shares_stream = shared_gpu_shares_stream(comm, stream);
    struct waiter waiter = {.oversubscribed = true};

    if (likely(comm->world->most_on_a_gpu <= 1) ||
        (!shares_stream && 2 * comm->world->most_on_a_gpu <= device_connections()))
        return;
    for (int rank = 0; rank < comm->channel->size; rank++)
        while (is_awaited(operation, rank, shares_stream) &&
               !flag_has_reached(&call->status->finished, call->value) &&
               channel_failure(comm->channel) == TUTTI_OK)
            waiter_pause(&waiter, (uint64_t)rank);
}
