#include "engine/stream/join.h"

#include "base/error.h"
#include "base/waiter.h"
#include "device/quiescence.h"
#include "engine/progress_thread.h"
#include "engine/stream/capture.h"
#include "engine/stream/exit.h"
#include "engine/stream/shared_gpu.h"
#include "engine/work.h"

#include <stdlib.h>

atomic_int unordered_gpu_operations;

void join_await_unordered(void)
{
    struct waiter waiter = {.oversubscribed = true};

    while (unlikely(atomic_load(&unordered_gpu_operations) > 0) && device_connections() == 1)
        waiter_pause(&waiter, 0);
}

/* The flag by which streams wait for an operation that has none. Its `started` holds the value. */
struct join_flag {
    int device;
    struct command_status *status;
};

/* Both the engine and a joining thread may come here, and one of them ends the blocking section. */
void join_release(struct operation *operation)
{
    struct join_flag *flag = atomic_load(&operation->join_flag);

    if (likely(!flag))
        return;
    uint32_t value = atomic_load(&flag->status->started);
    if (atomic_exchange(&flag->status->finished, value) != value)
        quiescence_return();
}

void join_flag_free(struct join_flag *flag)
{
    if (flag)
        status_give(flag->device, flag->status);
    free(flag);
}

static struct join_flag *flag_of(struct operation *operation, int device)
{
    struct join_flag *flag = atomic_load(&operation->join_flag),
                     *fresh = flag ? NULL : malloc(sizeof *fresh);

    if (!fresh)
        return flag;
    *fresh = (struct join_flag){device, status_take(device)};
    if (!fresh->status) {
        free(fresh);
        return NULL;
    }
    atomic_fetch_add(&fresh->status->started, 1);
    exit_prepare();
    quiescence_leave();
    if (!atomic_compare_exchange_strong(&operation->join_flag, &flag, fresh)) {
        quiescence_return();
        join_flag_free(fresh);
        return flag;
    }
    if (atomic_load(&operation->done))
        join_release(operation);
    return fresh;
}

tutti_status stream_call_join(const struct operation *operation, tutti_stream stream,
                              const struct stream_facts *facts)
{
    const struct stream_call *call = operation->stream_call;
    struct device_queue queue = {facts->device, stream, TUTTI_OK};

    if (!call->batch || atomic_load(&call->batch->is_refused))
        return TUTTI_OK;
    if (operation->is_captured)
        capture_follow(&queue, call->batch->node);
    else
        status_await(&queue, call->status, call->value);
    return queue.status;
}

/* Without a stream of Tutti's, copies go on the default one, which would wait behind the join. */
static bool has_room_for_stream(int device)
{
    struct pooled_stream *stream = NULL;
    tutti_status status = stream_take(device, false, NULL, &stream);

    stream_give(stream);
    return status != TUTTI_ERR_NO_MEMORY;
}

static tutti_status join_one(struct operation *operation, tutti_stream stream,
                             const struct stream_facts *facts)
{
    struct device_queue queue = {facts->device, stream, TUTTI_OK};

    join_await_unordered();
    if (operation->stream_call) {
        if (operation->stream_call->batch && shared_gpu_shares_stream(operation->comm, stream))
            shared_gpu_await(operation, stream);
        return stream_call_join(operation, stream, facts);
    }
    if (call_device(&operation->description.call) != HOST && !has_room_for_stream(facts->device))
        return fail(TUTTI_ERR_NO_MEMORY, "tutti_work_join: the GPU is full; use tutti_work_wait");
    struct join_flag *flag = flag_of(operation, facts->device);
    if (!flag)
        return fail(TUTTI_ERR_NO_MEMORY,
                    "tutti_work_join: no pinned memory for the stream to wait on");
    progress_thread_poll_now();
    status_await(&queue, flag->status, atomic_load(&flag->status->started));
    return queue.status;
}

static tutti_status check_captures(const tutti_work *work, uint64_t capture)
{
    for (int index = 0; index < work->count; index++) {
        const struct operation *operation = work->operations[index];

        if (operation->is_captured && operation->stream_call->facts.capture != capture)
            return fail(TUTTI_ERR_INVALID, "tutti_work_join: the work belongs to a CUDA graph, "
                                           "which the stream is not capturing");
        if (!operation->is_captured && capture != 0 && !atomic_load(&operation->done))
            return fail(TUTTI_ERR_UNSUPPORTED, "tutti_work_join: the stream is capturing a CUDA "
                                               "graph, which cannot wait for work outside it");
    }
    return TUTTI_OK;
}

tutti_status tutti_work_join(tutti_work *work, tutti_stream stream)
{
    tutti_status status = work_check_started(work, "tutti_work_join");
    struct stream_facts facts;

    if (status == TUTTI_OK && stream == TUTTI_NO_STREAM)
        return fail(TUTTI_ERR_INVALID,
                    "tutti_work_join: the stream is TUTTI_NO_STREAM; the host waits in "
                    "tutti_work_wait");
    if (status == TUTTI_OK && (status = device_stream_examine(stream, &facts)) == TUTTI_OK)
        status = check_captures(work, facts.capture);
    for (int index = 0; status == TUTTI_OK && index < work->count; index++)
        if (!atomic_load(&work->operations[index]->done))
            status = join_one(work->operations[index], stream, &facts);
    /* What the stream goes on to read is worthless if an operation has failed. */
    return status == TUTTI_OK ? work_result(work) : status;
}
