#include "engine/stream/neighbours.h"

#include "base/waiter.h"
#include "coll/gpu/gpu.h"

/* A rank takes a channel for its own stream, and one for Tutti's. */
bool neighbours_crowd_a_gpu(const tutti_comm *comm)
{
    return neighbours_share_a_gpu(comm) && 2 * comm->world->most_on_a_gpu > device_connections();
}

bool neighbours_share_stream(const tutti_comm *comm, tutti_stream stream)
{
    return neighbours_share_a_gpu(comm) && device_stream_is_legacy(stream);
}

void neighbours_announce(const struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;
    struct gpu_slot *own = gpu_slot(channel, channel->rank);

    atomic_store(&own->caller, (uintptr_t)pthread_self());
    if (!operation_is_exchange(operation))
        atomic_store(&own->headed, operation->number);
}

/* A peer that this very thread drives cannot call while it waits. Until its first call, that is
 * assumed of the thread that made it, unless a wrong guess would block their shared stream. */
static bool is_driven_here(const struct channel *channel, int rank, bool shared_stream)
{
    uint64_t caller = atomic_load(&gpu_slot(channel, rank)->caller);

    if (caller == 0 && !shared_stream)
        caller = channel->peers[rank].slot->creator;
    return caller == (uintptr_t)pthread_self();
}

/* It reads the request, since the engine may be restoring the call. */
static bool is_awaited(const struct operation *operation, int rank, bool shared_stream)
{
    const struct channel *channel = operation->comm->channel;

    if (is_driven_here(channel, rank, shared_stream))
        return false;
    if (operation->request.collective >= COLLECTIVE_COUNT)
        return rank == operation->request.root;
    return atomic_load(&gpu_slot(channel, rank)->headed) < operation->number;
}

void neighbours_await(const struct operation *operation, struct device_signal done,
                      bool shared_stream)
{
    struct waiter waiter = {.oversubscribed = true};

    for (int rank = 0; rank < operation->comm->channel->size; rank++)
        while (is_awaited(operation, rank, shared_stream) &&
               !flag_has_reached(done.flag, done.value))
            waiter_pause(&waiter, (uint64_t)rank);
}
