#include "engine/stream/join.h"

#include "base/error.h"
#include "base/waiter.h"
#include "device/device_pool.h"
#include "device/operation_flags.h"
#include "device/quiescence.h"
#include "engine/progress_thread.h"
#include "engine/stream/exit.h"
#include "engine/stream/order.h"
#include "engine/work.h"

atomic_int unordered_gpu_operations;

void join_clear_the_way(void)
{
    struct waiter waiter = {.oversubscribed = true};

    while (unlikely(atomic_load(&unordered_gpu_operations) > 0) && device_is_serial())
        waiter_pause(&waiter, 0);
}

/* Both the engine and a joining thread may come here, and one of them ends the break. */
void join_release(struct operation *operation)
{
    struct operation_flags *gate = atomic_load(&operation->gate);

    if (unlikely(gate != NULL) && atomic_exchange(&gate->done, gate->value) != gate->value)
        quiescence_return();
}

static struct operation_flags *gate_of(struct operation *operation, int device)
{
    struct operation_flags *gate = atomic_load(&operation->gate),
                           *fresh = gate ? NULL : operation_flags_take(device);

    if (!fresh)
        return gate;
    exit_prepare();
    quiescence_leave();
    quiescence_commit();
    if (!atomic_compare_exchange_strong(&operation->gate, &gate, fresh)) {
        quiescence_return();
        operation_flags_give(fresh);
        return gate;
    }
    if (atomic_load(&operation->done))
        join_release(operation);
    return fresh;
}

static tutti_status join_unordered(struct operation *operation, tutti_stream stream, int device)
{
    struct pooled_queue *queue = NULL;

    join_clear_the_way();
    struct operation_flags *gate = gate_of(operation, device);
    tutti_status status = gate ? queue_take(device, &queue) : TUTTI_ERR_NO_MEMORY;
    if (status != TUTTI_OK)
        return status;
    progress_thread_hurry();
    device_queue_borrow(queue->queue, stream);
    device_signal(queue->queue, &(struct device_signal){&gate->done, gate->value, true}, 1);
    device_queue_borrow(queue->queue, TUTTI_NO_STREAM);
    return queue_finish(queue);
}

tutti_status tutti_work_join(tutti_work *work, tutti_stream stream)
{
    tutti_status status = work_check_started(work, "tutti_work_join");
    int device = 0;

    if (status == TUTTI_OK && stream == TUTTI_NO_STREAM)
        return fail(TUTTI_ERR_INVALID,
                    "tutti_work_join: the stream is TUTTI_NO_STREAM; the host waits in "
                    "tutti_work_wait");
    if (status == TUTTI_OK)
        status = order_examine_stream("tutti_work_join", stream, &device);
    for (int index = 0; status == TUTTI_OK && index < work->count; index++) {
        struct operation *operation = work->operations[index];

        if (!atomic_load(&operation->done))
            status = operation->order ? order_join(operation, stream)
                                      : join_unordered(operation, stream, device);
    }
    /* What the stream goes on to read is worthless if an operation has failed. */
    return status == TUTTI_OK ? work_result(work) : status;
}
