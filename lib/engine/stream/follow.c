/* The engine's half of a call on a stream. Nothing here makes a CUDA call. */
#include "device/quiescence.h"
#include "engine/stream/replay.h"
#include "engine/work.h"

/* Whether its kernel will never run, or never end. */
static bool is_lost(const struct operation *operation)
{
    return atomic_load(&operation->stream_call->batch->is_refused) ||
           atomic_load(&operation->gpu->queue->is_lost);
}

bool stream_call_has_started(const struct operation *operation)
{
    const struct stream_call *call = operation->stream_call;

    if (call->proxy)
        return atomic_load(&call->proxy->ring->entered) != 0 &&
               atomic_load(&call->proxy->stops) == call->replays;
    return flag_has_reached(&call->status->started, call->value) ||
           flag_has_reached(&call->status->finished, call->value);
}

bool stream_call_advance(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    struct command_queue *queue = operation->gpu->queue;

    if (operation->state == OPERATION_NEW) {
        queue->has_started = stream_call_has_started(operation);
        if (!queue->has_started && channel_failure(operation->comm->channel) == TUTTI_OK)
            return false;
    }
    if (unlikely(atomic_load(&call->batch->is_refused)))
        atomic_store(&queue->is_lost, true);
    if (operation->state == OPERATION_NEW && queue->has_started &&
        replay_takes_no_part(operation)) {
        gpu_work_end(operation);
        operation->state = OPERATION_OVER;
    } else if (!operation_advance(operation)) {
        return false;
    }
    if (call->proxy) {
        queue->first = queue->end;
        atomic_store(&call->status->finished, call->value);
        call->replays++;
        proxy_leave(call->proxy);
    }
    return true;
}

/* See read_host() in device/kernel/protocol.h for why the abort comes before the load. */
static bool may_still_write(const struct operation *operation)
{
    const struct stream_call *call = operation->stream_call;

    windows_abort(operation->comm->channel);
    return (int32_t)(atomic_load(&call->status->started) - call->value) >= 0;
}

/* An error does not wait for a stream that is held up elsewhere, though that may yet read the
 * input. */
bool stream_call_drain(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    bool finished = flag_has_reached(&call->status->finished, call->value);

    if (!finished && is_lost(operation) && atomic_load(&call->batch->is_launched)) {
        windows_abort(operation->comm->channel);
        atomic_store(&operation->gpu->queue->is_lost, true);
        atomic_store(&call->status->finished, call->value);
        finished = true;
    }
    if (!finished && may_still_write(operation))
        return false;
    if (operation->is_captured) {
        if (finished)
            replay_end(operation);
        return finished;
    }
    if (finished)
        holds_drop(&operation->holds);
    if (!call->is_reported)
        work_report(operation);
    call->is_reported = true;
    if (!finished || (call->proxy && !proxy_has_stopped(call->proxy) && !is_lost(operation)))
        return false;
    if (operation->on_completion)
        operation->on_completion(operation);
    batch_end_call(call->batch);
    operation_release(operation);
    return true;
}

/* After its last call, the batch's stream may be used again, and the batch blocks no stream. */
void batch_end_call(struct call_batch *batch)
{
    if (atomic_fetch_sub(&batch->running, 1) != 1)
        return;
    stream_give(batch->stream);
    if (batch->capture == 0)
        quiescence_return();
}

/* A kernel that is lost may yet run, so nothing that it knows of is used again. */
void batch_release(struct call_batch *batch)
{
    if (atomic_fetch_sub(&batch->references, 1) != 1)
        return;
    if (!atomic_load(&batch->is_refused)) {
        for (struct proxy *proxy = batch->proxies, *next = NULL; proxy; proxy = next) {
            next = proxy->next;
            proxy_destroy(proxy);
        }
        pinned_give(batch->device, batch->pinned, batch->pinned_bytes);
        pinned_give(batch->device, batch->doorbells, batch->doorbell_count * sizeof(device_flag));
    }
    scratch_give(batch->memory);
}

void stream_call_free(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;

    if (!call)
        return;
    if (call->batch) {
        if (is_lost(operation))
            atomic_store(&call->batch->is_refused, true);
        else if (call->proxy)
            status_give(call->batch->device, call->status);
        batch_release(call->batch);
    }
    scratch_give(call->memory);
}
