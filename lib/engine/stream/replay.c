#include "engine/stream/replay.h"

#include "device/quiescence.h"
#include "shm/record.h"

atomic_int running_replays, captured_proxies;

static uint32_t finished_value(const struct stream_call *call)
{
    return atomic_load_explicit(&call->status->finished, memory_order_acquire);
}

bool replay_is_running(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;

    if (call->is_replaying)
        return false;
    call->value = finished_value(call) + 1;
    return call->proxy
               ? stream_call_has_started(operation)
               : atomic_load_explicit(&call->status->started, memory_order_acquire) == call->value;
}

void replay_begin(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;

    if (!call->proxy)
        operation->gpu->queue->value = call->value;
    operation->state = OPERATION_NEW;
    operation->status = TUTTI_OK;
    operation->failure_seen = 0;
    operation->watch = (struct watch){0};
    call->is_replaying = true;
    atomic_fetch_add(&running_replays, 1);
}

void replay_end(struct operation *operation)
{
    operation->stream_call->is_replaying = false;
    atomic_fetch_sub(&running_replays, 1);
}

/* A direct collective has one round, in which it posts nothing unless a peer waits for it. */
static void skip_collectives(tutti_comm *comm, uint64_t count)
{
    struct channel *channel = comm->channel;
    uint64_t last = comm->sequence + count;

    for (uint64_t number = last - min_size(count, HISTORY) + 1; number <= last; number++)
        record_publish(channel->own, number, (struct record){0, RECORD_REPLAYED});
    record_finish(channel->own, comm->sequence = last);
    channel->round += count;
    channel_consume(channel, channel->round - 1);
    atomic_store_explicit(&comm->last_path, "gpu-stream", memory_order_relaxed);
}

/* Accounts for runs that the engine took no part in. */
static void skip(struct operation *operation, uint64_t count)
{
    struct channel *channel = operation->comm->channel;

    atomic_fetch_add(&channel->exchanged_on_gpu,
                     count * operation->description.call.output.whole.bytes);
    if (!operation_is_exchange(operation)) {
        skip_collectives(operation->comm, count);
        return;
    }
    struct chain *chain = operation->stream_call->chain;
    if (operation->is_captured)
        atomic_fetch_add(&chain->replays, count);
    else
        operation_note_started(chain, operation->sequence);
    if (operation->description.call.collective == RECV) {
        struct p2p_key last = operation_exchange_key(operation, atomic_load(&chain->last_started) +
                                                                    atomic_load(&chain->replays));

        gpu_exchange_forget(&last);
    }
}

static void count_replays(struct engine_comm *comm, const struct chain *chain)
{
    for (struct operation *operation = comm->captured; operation;
         operation = operation->stream_call->next_captured) {
        struct stream_call *call = operation->stream_call;
        int32_t count = call->chain != chain || call->proxy
                            ? 0
                            : (int32_t)(finished_value(call) - call->counted);

        if (count > 0) {
            call->counted += (uint32_t)count;
            skip(operation, (uint64_t)count);
        }
    }
}

void replay_count_collectives(struct engine_comm *comm)
{
    if (!comm->collectives.first || comm->collectives.first->state == OPERATION_NEW)
        count_replays(comm, &comm->chain);
}

/* All earlier calls of its chain have finished. While it has not, no later one has begun. */
bool replay_takes_no_part(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    struct engine_comm *comm = engine_of(operation->comm);

    if (likely(!comm->captured))
        return false;
    count_replays(comm, call->chain);
    bool is_counted = operation->is_captured && (int32_t)(call->counted - call->value) >= 0;
    bool finished = !call->proxy && flag_has_reached(&call->status->finished, call->value);

    if (operation->is_captured && !is_counted)
        call->counted = call->value;
    if (!call->proxy && is_counted)
        return true;
    if (!finished || atomic_load(&call->status->failed) == call->value)
        return false;
    skip(operation, 1);
    return true;
}

bool replay_retire(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    struct engine_comm *comm = engine_of(operation->comm);

    if (!atomic_load(&call->graph_has_ended) || call->is_replaying ||
        !atomic_load(&call->batch->is_launched))
        return false;
    if (operation_is_exchange(operation))
        count_replays(comm, call->chain);
    else
        replay_count_collectives(comm);
    if (!call->proxy && call->counted != finished_value(call))
        return false;
    atomic_fetch_sub(&call->chain->captured_calls, 1);
    atomic_fetch_sub(&comm->captured_calls, 1);
    atomic_fetch_sub(&captured_proxies, call->proxy != NULL);
    quiescence_add_graphs(-1);
    holds_drop(&operation->holds);
    batch_end_call(call->batch);
    return true;
}
