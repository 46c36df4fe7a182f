/* Stream order, for the calling thread. */
#include "base/error.h"
#include "base/waiter.h"
#include "comm/failure.h"
#include "device/quiescence.h"
#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "engine/stream/exit.h"
#include "engine/stream/neighbours.h"
#include "engine/stream/order_state.h"
#include "ipc/gpu_maps.h"

/* No stream has this ID: it stands for a track's own. */
#define OWN_STREAM UINT64_MAX

tutti_status order_examine_stream(const char *caller, tutti_stream stream, int *device)
{
    bool capturing = false;
    tutti_status status = device_stream_examine(stream, device, &capturing);

    if (status == TUTTI_OK && capturing)
        return fail(TUTTI_ERR_UNSUPPORTED,
                    "%s: the stream is capturing a CUDA graph, which Tutti cannot be part of",
                    caller);
    return status;
}

tutti_status order_create(struct operation *operation, tutti_stream stream)
{
    struct order order = {.stream = stream};
    tutti_status status = order_examine_stream(collective_name(operation->request.collective),
                                               stream, &order.stream_device);

    if (status == TUTTI_OK)
        status = device_stream_identify(stream, &order.stream_id);
    if (status != TUTTI_OK)
        return status;
    if (!(order.memory = scratch_take(sizeof order)))
        return TUTTI_ERR_NO_MEMORY;
    operation->order = memcpy(order.memory->data, &order, sizeof order);
    operation->order->latch = operation_flags_take(order.stream_device);
    return operation->order->latch ? TUTTI_OK : TUTTI_ERR_NO_MEMORY;
}

void order_free(struct order *order)
{
    if (!atomic_load(&order->forced))
        operation_flags_give(order->latch);
    event_give(order->end);
    scratch_give(order->memory);
}

tutti_status order_check(const struct operation *operation)
{
    const struct call *call = &operation->description.call;
    int input = call->input.whole.device, output = call->output.whole.device;

    if (input == HOST || output == HOST || input == output)
        return TUTTI_OK;
    return fail(TUTTI_ERR_UNSUPPORTED,
                "%s on rank %d: on a stream, the buffers cannot be on two GPUs (%d and %d)",
                collective_name(call->collective), operation->comm->team.rank, input, output);
}

void order_raise_fault(struct operation *operation, tutti_status status)
{
    char text[FAILURE_BYTES];

    snprintf(text, sizeof text, "%s on %s could not be queued on rank %d: %s",
             collective_name(operation->request.collective), comm_title(operation->comm).text,
             operation->comm->team.rank, error_text());
    failure_raise(operation->comm, status, text);
}

/* ---- Choosing the way ---- */

tutti_status order_cast_shadow(struct operation *operation, enum shadow_place place)
{
    struct order *order = operation->order;
    size_t bytes = shadow_bytes(&order->shadow), offset = 0;

    shadow_memory_release(order->shadow_memory);
    order->shadow_memory = NULL;
    operation->description.call = order->shadow.original;
    if (bytes == 0)
        return TUTTI_OK;
    if (!(order->shadow_memory = track_shadow(order->track, place, bytes, &offset)))
        return TUTTI_ERR_NO_MEMORY;
    return shadow_cast(&order->shadow, order->shadow_memory, offset, &operation->description.call);
}

static bool take_direct_path(struct operation *operation)
{
    struct order *order = operation->order;
    tutti_comm *comm = operation->comm;
    const struct call *call = &operation->description.call;
    uint64_t number = operation->number;

    if (operation_is_exchange(operation) || call->collective == BARRIER || call_is_empty(call) ||
        order->track->open > GPU_STREAM_CALLS || !comm->world->settings.stream_direct ||
        !operation_runs_as_node_coll(comm, call) ||
        !gpu_stream_admits(&engine_of(comm)->board, comm->channel, call, number,
                           order->track->device, order->shadow.sides) ||
        order_cast_shadow(operation, SHADOW_ON_DEVICE) != TUTTI_OK ||
        !gpu_stream_take_ticket(&order->ticket, &engine_of(comm)->board, comm->channel, call,
                                number, order->track->last_ticket))
        return false;
    order->track->last_ticket = number;
    order->ready = (struct device_signal){&order->ticket.flags->ready, (uint32_t)number, false};
    order->done = (struct device_signal){order->ticket.done, (uint32_t)number, true};
    return true;
}

/* ---- Queueing ---- */

static tutti_stream stream_of(const struct order *order)
{
    return order->is_inline ? order->stream : device_queue_stream(order->track->batch.queue);
}

/* Puts the operation behind the program's stream, and behind the last on its track. */
static tutti_status queue_entry(struct order *order)
{
    struct track *track = order->track;
    uint64_t stream_id = order->is_inline ? order->stream_id : OWN_STREAM;
    struct pooled_event *event = NULL;
    tutti_status status = TUTTI_OK;

    if (order->is_inline)
        device_queue_borrow(track->batch.queue, order->stream);
    else if ((status = event_mark(order->stream_device, order->stream, &event)) == TUTTI_OK)
        status = device_stream_wait(stream_of(order), event->event);
    event_give(event);
    if (track->end.flag && track->stream_id != stream_id)
        batch_add(&track->batch, track->end);
    track->stream_id = stream_id;
    return status;
}

static tutti_status queue_head(struct operation *operation, bool tail_follows)
{
    struct order *order = operation->order;
    const struct call *call = &operation->description.call;
    int device = call_device(call) == HOST ? order->stream_device : call_device(call);
    tutti_status status = track_take(operation->comm, call, device, &order->track);

    if (status != TUTTI_OK)
        return status;
    struct signal_batch *batch = &order->track->batch;
    order->is_inline = tail_follows && operation->joins_stream && device == order->stream_device;
    order->is_open = true;
    order->track->open++;
    atomic_fetch_add(&order->users, 1);

    status = queue_entry(order);
    order->is_direct = status == TUTTI_OK && take_direct_path(operation);
    if (status == TUTTI_OK && !order->is_direct)
        status = order_take_host_path(operation, tail_follows);
    if (status != TUTTI_OK) {
        memset(order->shadow.sides, 0, sizeof order->shadow.sides);
        batch_flush(batch);
        return status;
    }
    if (shadow_packs(&order->shadow))
        shadow_pack(&order->shadow, call, batch_flush(batch));
    batch_add(batch, order->ready);
    /* A launcher in this process must not queue its wait ahead of the store that ends it. */
    if (!tail_follows || operation->comm->channel->node_rank->shm->file < 0)
        batch_flush(batch);
    return device_queue_status(batch->queue);
}

void order_await_room(tutti_comm *comm)
{
    struct waiter waiter = {.oversubscribed = true};

    while (unlikely(gpu_stream_is_oversubscribed(&engine_of(comm)->board)))
        waiter_pause(&waiter, 0);
}

/* The program may have waited for its streams, which makes this the time for chores. */
static void leave_quiescence(tutti_comm *comm)
{
    gpu_maps_sweep(comm->channel->node_rank);
    if (unlikely(!quiescence_nothing_deferred())) {
        engine_progress(0);
        quiescence_run_deferred();
    }
    quiescence_leave();
}

/* For a job that was refused once the engine had the operation. The job may have held the stores
 * that start the engine's part, or that end a launch. */
static void fail_in_flight(struct operation *operation, tutti_status status)
{
    struct order *order = operation->order;

    order_raise_fault(operation, status);
    atomic_store(&order->incomplete, true);
    atomic_store(&order->ends_with_launch, false);
    order->ends_itself = false;
    if (order->is_direct)
        gpu_stream_end_claim(&order->ticket, &order->track->batch);
}

static void launch_if_last(struct operation *operation, bool tail_follows)
{
    struct order *order = operation->order;
    struct signal_batch *batch = &order->track->batch;

    order->ends_itself = gpu_stream_launch(&order->ticket, &operation->description.call,
                                           order->track->device, batch);

    tutti_status status = TUTTI_OK;
    if (atomic_load(&order->ticket.launches))
        status = atomic_load(&order->ticket.refusal);
    if (status == TUTTI_OK && (!tail_follows || neighbours_share_a_gpu(operation->comm)))
        status = device_queue_status(batch_flush(batch));
    if (unlikely(status != TUTTI_OK))
        fail_in_flight(operation, status);
}

/* The engine gets it before anything that waits is queued, since queueing itself may block. */
void order_submit(struct operation *operation, bool tail_follows)
{
    struct order *order = operation->order;
    struct operation_flags *latch = order->latch;

    exit_prepare();
    leave_quiescence(operation->comm);
    atomic_store(&order->users, 1);
    order->shadow = (struct shadow){.original = operation->description.call,
                                    .ranks = operation->comm->team.size};
    order->ready = (struct device_signal){&latch->ready, latch->value, false};
    order->done = (struct device_signal){&latch->done, latch->value, true};
    tutti_status status = queue_head(operation, tail_follows);
    if (status != TUTTI_OK)
        order_raise_fault(operation, status);
    if (order->is_direct && tail_follows)
        gpu_stream_linger(&order->ticket);
    if (order->is_direct)
        gpu_stream_publish(&order->ticket);
    engine_submit(operation);
    if (order->is_direct) {
        progress_thread_wake();
        launch_if_last(operation, tail_follows);
    } else {
        progress_thread_hurry();
    }
    if (neighbours_share_a_gpu(operation->comm))
        neighbours_announce(operation);
    if (order->cargo && tail_follows)
        order_launch_ferry(operation);
}

static tutti_status queue_tail(struct operation *operation)
{
    struct order *order = operation->order;
    struct operation_flags *latch = order->latch;
    struct signal_batch *batch = &order->track->batch;

    if (!order->ends_itself)
        batch_add(batch, order->done);
    if (shadow_unpacks(&order->shadow)) {
        batch_store(batch, &latch->unpacking, latch->value);
        device_set_veto(batch_flush(batch), &latch->veto);
        shadow_unpack(&order->shadow, &operation->description.call, batch->queue);
        device_set_veto(batch->queue, NULL);

        tutti_status status = device_queue_status(batch->queue);
        if (status != TUTTI_OK)
            return status;
    }
    /* Each store costs the GPU a microsecond or two, and a launch ends with one anyway. */
    if (order->ends_itself && !shadow_unpacks(&order->shadow))
        atomic_store(&order->ends_with_launch, true);
    else
        batch_store(batch, &latch->finished, latch->value);
    return device_queue_status(batch_flush(batch));
}

void order_close(struct operation *operation, bool joins)
{
    struct order *order = operation->order;
    struct track *track = order->track;

    quiescence_commit();
    if (!order->is_open)
        return;
    order->is_open = false;
    bool shared = order->is_inline && neighbours_share_stream(operation->comm, order->stream);
    if (shared || neighbours_crowd_a_gpu(operation->comm))
        neighbours_await(operation, order->done, shared);
    tutti_status status = queue_tail(operation);
    if (status != TUTTI_OK) {
        fail_in_flight(operation, status);
        batch_store(&track->batch, &order->latch->finished, order->latch->value);
        if (device_queue_status(batch_flush(&track->batch)) != TUTTI_OK)
            order_force_finish(order);
    }
    track_close(track, order_finish(order));
    if (order->is_inline)
        device_queue_borrow(track->batch.queue, TUTTI_NO_STREAM);
    else if (status == TUTTI_OK &&
             ((status = event_mark(track->device, stream_of(order), &order->end)) != TUTTI_OK ||
              (joins && (status = order_join(operation, order->stream)) != TUTTI_OK)))
        order_raise_fault(operation, status);
    holds_call_stream_hook(&order->shadow.original, order->shadow.ranks, stream_of(order));
    order_leave(operation);
}

tutti_status order_join(const struct operation *operation, tutti_stream stream)
{
    const struct order *order = operation->order;

    if (!order->end)
        return TUTTI_OK;
    if (neighbours_share_stream(operation->comm, stream))
        neighbours_await(operation, order->done, true);
    return device_stream_wait(stream, order->end->event);
}

void order_leave(struct operation *operation)
{
    struct order *order = operation->order;

    if (atomic_fetch_sub(&order->users, 1) != 1)
        return;
    shadow_lift(&order->shadow, &operation->description.call);
    shadow_memory_release(order->shadow_memory);
    cargo_destroy(order->cargo);
    if (order->is_direct)
        gpu_stream_return_ticket(&order->ticket);
    if (order->track)
        track_give(operation->comm, order->track);
    quiescence_return();
}
