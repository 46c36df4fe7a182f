/* What the calling thread's half of stream order hands to the engine's. */
#ifndef TUTTI_ENGINE_STREAM_ORDER_STATE_H
#define TUTTI_ENGINE_STREAM_ORDER_STATE_H

#include "coll/gpu/gpu_stream.h"
#include "device/event_pool.h"
#include "device/operation_flags.h"
#include "engine/stream/cargo.h"
#include "engine/stream/order.h"
#include "engine/stream/track.h"

struct order {
    /* Constant once the engine has the operation. */
    tutti_stream stream;
    int stream_device;
    uint64_t stream_id;
    bool is_inline, is_direct;
    struct operation_flags *latch;
    struct device_signal ready, done;
    struct track *track; /* NULL if nothing was queued */
    struct shadow shadow;
    struct shadow_memory *shadow_memory;
    struct cargo *cargo; /* NULL if nothing goes by a ferry */
    struct ticket ticket;

    /* The calling thread's. */
    bool is_open;
    bool ends_itself;         /* its own queue stores `done` */
    struct pooled_event *end; /* NULL if it is inline */
    atomic_bool ends_with_launch;
    atomic_bool incomplete; /* its output may be lacking; set before `finished` */
    atomic_bool forced;     /* its queue may yet store to its latch, which so is never reused */

    /* The engine's. */
    bool completed, warned, released;
    double first_watched;

    atomic_int users; /* of what was queued with: the calling thread, and the engine */
    struct scratch *memory;
};

/* The wait that ends once the queue has passed all of the operation. */
static inline struct device_signal order_finish(const struct order *order)
{
    if (atomic_load(&order->ends_with_launch))
        return (struct device_signal){&order->ticket.flags->written, order->done.value, true};
    return (struct device_signal){&order->latch->finished, order->latch->value, true};
}

/* For one whose queue will never pass it: marks its output as lacking, and ends that wait. */
static inline void order_force_finish(struct order *order)
{
    atomic_store(&order->incomplete, true);
    atomic_store(&order->forced, true);
    atomic_store(&order->latch->finished, order->latch->value);
    atomic_store(&order->ends_with_launch, false);
}

/* Fails the communicator for a job that could not be queued, as this thread's last error says. */
void order_raise_fault(struct operation *operation, tutti_status status);

/* Stands a shadow in for the sides that `shadow.sides` names. */
tutti_status order_cast_shadow(struct operation *operation, enum shadow_place place);

/* Chooses a shadow or a ferry for each side that is on a GPU. */
tutti_status order_take_host_path(struct operation *operation, bool alone);

/* Queues the ferry of an operation that is in no group. */
void order_launch_ferry(struct operation *operation);

/* The last user gives back all but the event. */
void order_leave(struct operation *operation);

#endif
