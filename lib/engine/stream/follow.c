/* Stream order, for the engine. Nothing here calls the device. */
#include "comm/failure.h"
#include "engine/stream/lookout.h"
#include "engine/stream/order_state.h"
#include "engine/work.h"

/* A peer's kernel may delay an error this long before a warning names the peer. */
#define SILENT_DELAY 1.0

/* An operation that takes longer has its GPU checked. */
#define UNSUSPECTED_TIME 0.25

static bool is_set(struct device_signal signal)
{
    return flag_has_reached(signal.flag, signal.value);
}

static bool can_start(const struct order *order)
{
    return is_set(order->ready) && (!order->cargo || ferry_is_on_duty(order->cargo->ferry));
}

static bool run_on_host(struct operation *operation)
{
    struct order *order = operation->order;
    struct channel *channel = operation->comm->channel;

    if (operation->state == OPERATION_NEW && !can_start(order) &&
        channel_failure(channel) == TUTTI_OK)
        return false;
    if (unlikely(order->released) && operation->state == OPERATION_RUNNING)
        operation->state = OPERATION_FAILING;
    if (order->cargo && operation->state == OPERATION_RUNNING)
        ferry_advance(order->cargo->ferry);
    operation->ticket = order->is_direct ? &order->ticket : NULL;
    return operation_advance(operation);
}

static bool kernels_have_stopped(struct operation *operation)
{
    struct order *order = operation->order;
    int writer = gpu_stream_stop(&order->ticket);

    if (writer < 0)
        return true;
    if (operation->failure_seen == 0)
        operation->failure_seen = now();
    if (!order->warned && now() > operation->failure_seen + SILENT_DELAY) {
        order->warned = true;
        watch_warn_of_writer(operation, writer);
    }
    return false;
}

bool order_advance(struct operation *operation)
{
    struct order *order = operation->order;

    if (operation->state != OPERATION_OVER && !run_on_host(operation))
        return false;
    if (operation->status != TUTTI_OK) {
        atomic_store(&order->latch->veto, 1);
        if (order->is_direct && !kernels_have_stopped(operation))
            return false;
    }
    if (order->is_direct)
        gpu_stream_withdraw(&order->ticket);
    if (!order->cargo)
        flag_raise(order->done.flag, order->done.value);
    return true;
}

static void raise_loss(struct operation *operation, const char *cause)
{
    char text[FAILURE_BYTES];

    snprintf(text, sizeof text, "rank %d has lost its GPU with %s on %s in flight: %s",
             operation->comm->team.rank, collective_name(operation->request.collective),
             comm_title(operation->comm).text, cause);
    failure_raise(operation->comm, TUTTI_ERR_SYSTEM, text);
}

static void write_off(struct order *order)
{
    order_force_finish(order);
    if (order->cargo)
        ferry_give_up(order->cargo->ferry, NULL);
    if (order->is_direct)
        atomic_store(&order->ticket.flags->written, atomic_load(&order->ticket.flags->writing));
}

/* The flags are left alone while the calling thread is still queueing. But that may be waiting for
 * a neighbour, which only the failure ends. */
void order_watch(struct operation *operation, double time)
{
    struct order *order = operation->order;

    if (order->first_watched == 0)
        order->first_watched = time;
    if (!order->track)
        return;
    const char *cause = lookout_report(order->track->device);
    if (unlikely(cause != NULL)) {
        raise_loss(operation, cause);
        if (atomic_load(&order->users) == 1)
            write_off(order);
    } else if (time > order->first_watched + UNSUSPECTED_TIME) {
        lookout_send(order->track, time);
    }
}

void order_release_streams(struct operation *operation)
{
    struct order *order = operation->order;
    bool is_recalled = operation_revoke(operation);

    order->released = true;
    atomic_store(&order->incomplete, true);
    atomic_store(&order->latch->veto, 1);
    if ((order->is_direct && !kernels_have_stopped(operation)) ||
        (order->cargo && !ferry_leave(order->cargo, true)) || !is_recalled)
        return;
    flag_raise(order->done.flag, order->done.value);
    if (order->is_direct)
        gpu_stream_drain(&order->ticket);
}

/* True once no kernel of the ferry can touch the operation's buffers any more. */
static bool unload(struct operation *operation)
{
    struct order *order = operation->order;

    if (operation->status == TUTTI_OK && atomic_load(&order->incomplete))
        operation->status = channel_failure(operation->comm->channel);
    if (!ferry_leave(order->cargo, operation->status != TUTTI_OK))
        return false;
    flag_raise(order->done.flag, order->done.value);
    return true;
}

/* The queue stores `unpacking` and then its kernel reads the veto, which was stored before this
 * reads `unpacking`. So an error need not wait for a stream that is held up elsewhere. */
static bool may_report_failure(const struct operation_flags *latch)
{
    return !flag_has_reached(&latch->unpacking, latch->value);
}

bool order_land(struct operation *operation)
{
    struct order *order = operation->order;
    const struct operation_flags *latch = order->latch;

    if (order->cargo && !unload(operation))
        return false;
    bool finished = (!order->track || is_set(order_finish(order))) &&
                    (!order->cargo || ferry_needs_no_more(order->cargo));
    if (!finished && operation->status != TUTTI_OK) {
        flag_raise(order->done.flag, order->done.value);
        if (order->is_direct)
            gpu_stream_drain(&order->ticket);
        if (!order->completed && may_report_failure(latch)) {
            order->completed = true;
            work_report(operation);
        }
    }
    if (!finished)
        return false;
    holds_drop(&operation->holds);
    if (!order->completed && operation->status == TUTTI_OK && atomic_load(&order->incomplete))
        operation->status = channel_failure(operation->comm->channel);
    order_leave(operation);
    if (!order->completed)
        work_report(operation);
    operation_release(operation);
    return true;
}
