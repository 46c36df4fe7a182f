#include "engine/start.h"

#include "base/error.h"
#include "base/stack.h"
#include "base/waiter.h"
#include "comm/failure.h"
#include "engine/buffered.h"
#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "engine/stream/join.h"
#include "engine/stream/stream_call.h"
#include "engine/work.h"

#include <math.h>
#include <stdlib.h>

/* While no thread has a group, no call has to look its own up. */
static atomic_int open_groups;

static _Thread_local struct {
    int depth;
    tutti_work *work;
    bool has_inner_handle;
} group;

#define AS_RANGE_NAME(id, name, traits) "tutti_" #name,
static const char *const range_names[] = {COLLECTIVES(AS_RANGE_NAME)};
#undef AS_RANGE_NAME

bool group_is_open(void)
{
    return unlikely(atomic_load_explicit(&open_groups, memory_order_relaxed) > 0) &&
           group.depth > 0;
}

/* An MPI call must run even inside a group that the program opened with the C API. */
static bool joins_group(const tutti_comm *comm)
{
    return group_is_open() && comm->caller == 0;
}

static void attach_continuation(struct operation *operation, struct continuation *continuation)
{
    if (unlikely(continuation != NULL)) {
        operation->then = continuation->then;
        operation->context = continuation->context;
        operation->collectives = continuation->collectives;
        continuation->accepted = true;
    }
}

struct gpu_call {
    struct operation *operation;
    int device;
};

/* Another thread may free its buffers meanwhile. */
static void block_on_gpu(void *argument)
{
    const struct gpu_call *call = argument;
    struct operation *operation = call->operation;
    struct holds holds = {0};

    device_range_push(range_names[operation->description.call.collective]);
    operation_hold(operation, &holds);
    if (gpu_work_open(operation, call->device))
        gpu_work_follow_default_stream(operation);
    operation_block(operation);
    gpu_work_close(operation);
    holds_drop(&holds);
    device_range_pop();
}

ALWAYS_INLINE tutti_status run_blocking(const struct request *request, tutti_comm *comm,
                                        struct continuation *continuation)
{
    struct operation operation;
    struct view room[DESCRIPTION_ROOM];

    operation_init(&operation, comm);
    operation.description.room = room;
    tutti_status status = operation_describe(&operation, request);
    if (unlikely(status != TUTTI_OK))
        return status;
    if (!continuation && should_buffer(comm, &operation.description.call) &&
        run_buffered(request, comm, &status)) {
        scratch_give(operation.description.blocks);
        return status;
    }
    attach_continuation(&operation, continuation);
    int device = gpu_work_device(comm, &operation.description.call);
    if (likely(device == HOST))
        operation_block(&operation);
    else
        stack_call(block_on_gpu, &(struct gpu_call){&operation, device});
    if (unlikely(operation.description.blocks != NULL))
        scratch_give(operation.description.blocks);
    if (likely(operation.status == TUTTI_OK))
        return TUTTI_OK;
    status = operation_result(&operation);
    free(operation.error);
    return status;
}

/* A stream has to name its call to peers long before the engine numbers it. */
static void predict_number(struct operation *operation)
{
    tutti_comm *comm = operation->comm;

    if (operation_is_exchange(operation) || operation->is_captured)
        return;
    /* While there are graphs, the engine counts their replays at any time. */
    if (atomic_load(&engine_of(comm)->queued) == 0 &&
        atomic_load(&engine_of(comm)->captured_calls) == 0)
        engine_of(comm)->last_number = comm->sequence;
    operation->number = engine_of(comm)->last_number + 1;
    engine_of(comm)->last_number += (uint64_t)operation->collectives;
}

static void submit_unordered(struct operation *operation)
{
    int device = gpu_work_device(operation->comm, &operation->description.call);

    if (device != HOST && gpu_work_open(operation, device))
        gpu_work_follow_default_stream(operation);
    if (operation->gpu)
        atomic_fetch_add(&unordered_gpu_operations, 1);
    if ((operation->unordered_in = operation_chain(operation))) {
        operation->unordered_in->follows_unordered = true;
        atomic_fetch_add(&operation->unordered_in->unordered, 1);
    }
    engine_submit(operation);
}

/* An operation on a communicator that its group made is checked only now. That is too late to make
 * it again, and the next one would take its place, so a refusal aborts the communicator. */
static void check_late(struct operation *operation)
{
    if (operation->described || operation->create ||
        (operation->status = operation_prepare(operation)) == TUTTI_OK)
        return;
    operation->error = strdup(error_text());
    if (atomic_load(&operation->comm->state) == COMM_READY)
        failure_raise(operation->comm, TUTTI_ERR_ABORTED, error_text());
}

static void submit(struct operation *operation, struct stream_group *streams)
{
    atomic_fetch_add(&operation->references, 1);
    atomic_store(&operation->submitted, true);
    if (unlikely(operation->create != NULL)) {
        operation->create(operation);
        return;
    }
    if (operation->status == TUTTI_OK) {
        predict_number(operation);
        watch_set_deadline(&operation->watch, isinf(operation->comm->timeout) ? 0 : now(),
                           operation->comm->timeout);
        if (!operation->stream_call) {
            submit_unordered(operation);
            return;
        }
        if (stream_group_submit(streams, operation))
            return;
        operation->status = channel_failure(operation->comm->channel);
    }
    if (operation->then)
        operation->then(operation);
    work_complete(operation);
}

/* `comm` is NULL after a group. */
static void drive_what_was_submitted(tutti_comm *comm)
{
    if (engine_took_bulk()) {
        progress_thread_take_bulk();
        return;
    }
    engine_progress_for(comm, 0);
    if (atomic_load(&engine_load) > 0)
        progress_thread_wake();
}

static bool uses_gpu(const struct operation *operation)
{
    return operation->stream_call ||
           (operation->described &&
            gpu_work_device(operation->comm, &operation->description.call) != HOST);
}

static void start_alone(void *argument)
{
    struct operation *operation = argument;
    struct stream_group streams = {0};
    bool ranged = uses_gpu(operation);

    if (ranged)
        device_range_push(range_names[operation->request.collective]);
    if (operation->stream_call) {
        stream_group_open(&streams, &operation, 1);
        submit(operation, &streams);
        stream_group_launch(&streams, true);
        stream_call_close(operation);
    } else {
        submit(operation, NULL);
        drive_what_was_submitted(operation->comm);
    }
    if (ranged)
        device_range_pop();
}

/* All that can fail comes before the request is checked, since checking numbers a message. */
static tutti_status record(struct operation *operation, tutti_stream stream, tutti_work *own,
                           tutti_work *shared)
{
    tutti_status status =
        stream == TUTTI_NO_STREAM ? TUTTI_OK : stream_call_create(operation, stream);

    if (status == TUTTI_OK)
        status = progress_thread_start();
    if (status == TUTTI_OK && own)
        status = work_add(own, operation);
    if (status != TUTTI_OK || (shared && (status = work_add(shared, operation)) != TUTTI_OK))
        return status;
    if (atomic_load(&operation->comm->state) != COMM_PENDING)
        status = operation_prepare(operation);
    else
        holds_take_unchecked(&operation->holds);
    if (status != TUTTI_OK) {
        if (shared)
            operation_release(shared->operations[--shared->count]);
        return status;
    }
    operation->work = own ? own : shared;
    if (operation->stream_call) {
        operation->stream_call->joins = !own;
        operation->stream_call->has_handle = own;
    }
    if (operation->is_captured && own)
        own->has_captured = true;
    if (operation->is_captured && shared)
        shared->has_captured = true;
    if (operation->work)
        atomic_fetch_add(&operation->work->references, 1);
    return TUTTI_OK;
}

static __attribute__((noinline)) tutti_status start_queued(const struct request *request,
                                                           tutti_comm *comm, tutti_stream stream,
                                                           tutti_work **work,
                                                           struct continuation *continuation)
{
    tutti_work *shared = joins_group(comm) ? group.work : NULL;
    tutti_work *own = work ? work_create() : NULL;
    struct operation *operation = own || !work ? operation_create(comm, request) : NULL;
    tutti_status status = operation ? record(operation, stream, own, shared) : TUTTI_ERR_NO_MEMORY;

    if (status == TUTTI_OK) {
        attach_continuation(operation, continuation);
        if (!shared && uses_gpu(operation))
            stack_call(start_alone, operation);
        else if (!shared)
            start_alone(operation);
        if (work)
            *work = own;
    } else {
        work_release(own);
    }
    if (operation)
        operation_release(operation);
    return status;
}

/* Only the engine knows how often the communicator's graphs have run. */
static __attribute__((noinline)) tutti_status run_beside_graphs(const struct request *request,
                                                                tutti_comm *comm,
                                                                struct continuation *continuation)
{
    tutti_work *work = NULL;
    tutti_status status = start_queued(request, comm, TUTTI_NO_STREAM, &work, continuation);

    if (status == TUTTI_OK)
        status = tutti_work_wait(work, TUTTI_KEEP_TIMEOUT);
    work_release(work);
    return status;
}

tutti_status start_request(const struct request *request, tutti_comm *comm, tutti_stream stream,
                           tutti_work **work, struct continuation *continuation)
{
    bool grouped = comm && joins_group(comm);

    if (work)
        *work = NULL;
    if (unlikely(!comm || (atomic_load(&comm->state) != COMM_READY && !grouped)))
        return comm_check(comm, collective_name(request->collective));
    if (stream != TUTTI_NO_STREAM && atomic_load(&comm->state) == COMM_READY)
        stream = stream_call_choose(comm, stream, grouped);
    if (likely(!work && !grouped && stream == TUTTI_NO_STREAM))
        return likely(atomic_load_explicit(&engine_of(comm)->captured_calls,
                                           memory_order_acquire) == 0)
                   ? run_blocking(request, comm, continuation)
                   : run_beside_graphs(request, comm, continuation);
    return start_queued(request, comm, stream, work, continuation);
}

tutti_status record_creation(tutti_comm *comm, void (*create)(struct operation *operation),
                             void *context)
{
    struct operation *operation = operation_create(comm, &(struct request){.collective = BARRIER});

    if (!operation)
        return TUTTI_ERR_NO_MEMORY;
    operation->create = create;
    operation->context = context;
    tutti_status status = work_add(group.work, operation);
    operation_release(operation);
    return status;
}

tutti_status tutti_group_start(void)
{
    if (group.depth == 0) {
        group.work = work_create();
        if (!group.work)
            return TUTTI_ERR_NO_MEMORY;
        group.has_inner_handle = false;
        atomic_store(&group.work->grouping, true);
        atomic_fetch_add(&open_groups, 1);
    }
    group.depth++;
    return TUTTI_OK;
}

/* Returns how many operations still wait for their communicators to be made. */
static int submit_what_can_start(tutti_work *work, bool is_first)
{
    struct stream_group streams = {0};
    int waiting = 0;

    /* Backwards, so that if an operation can start, so can all earlier ones on its communicator. */
    for (int index = work->count - 1; index >= 0; index--) {
        struct operation *operation = work->operations[index];

        operation->startable =
            operation->create || atomic_load(&operation->comm->state) != COMM_PENDING;
        waiting += !operation->startable;
    }
    for (int index = 0; index < work->count; index++)
        if (work->operations[index]->startable && !atomic_load(&work->operations[index]->submitted))
            check_late(work->operations[index]);
    stream_group_open(&streams, work->operations, work->count);
    for (int index = 0; index < work->count; index++)
        if (work->operations[index]->startable && !atomic_load(&work->operations[index]->submitted))
            submit(work->operations[index], &streams);
    stream_group_launch(&streams, waiting == 0 && is_first);
    return waiting;
}

/* With a handle for the group, no stream waits until it is joined. */
static void start_group(tutti_work *work, bool has_handle)
{
    struct waiter waiter = {0};
    bool ranged = false;

    for (int index = 0; index < work->count; index++) {
        const struct operation *operation = work->operations[index];

        if (operation->stream_call) {
            operation->stream_call->joins &= !has_handle;
            operation->stream_call->has_handle |= has_handle || group.has_inner_handle;
        }
        ranged |= uses_gpu(operation);
    }
    if (ranged)
        device_range_push("tutti_group_end");
    for (int waiting = submit_what_can_start(work, true); waiting > 0;
         waiting = submit_what_can_start(work, false))
        waiter_pause(&waiter, (uint64_t)waiting);
    drive_what_was_submitted(NULL);
    for (int index = 0; index < work->count; index++)
        if (work->operations[index]->stream_call)
            stream_call_close(work->operations[index]);
    atomic_store(&work->grouping, false);
    if (ranged)
        device_range_pop();
}

tutti_status tutti_group_end(tutti_work **work)
{
    tutti_work *whole = group.work;

    if (work)
        *work = NULL;
    if (group.depth == 0)
        return fail(TUTTI_ERR_INVALID,
                    "tutti_group_end: no tutti_group_start is open on this thread");
    if (--group.depth > 0) {
        /* An inner end's handle is the whole group's. */
        if (work) {
            atomic_fetch_add(&whole->references, 1);
            *work = whole;
            group.has_inner_handle = true;
        }
        return TUTTI_OK;
    }
    group.work = NULL;
    atomic_fetch_sub(&open_groups, 1);

    start_group(whole, work != NULL);
    if (work) {
        *work = whole;
        return TUTTI_OK;
    }
    tutti_status status = work_wait_for_unordered(whole);
    work_release(whole);
    return status;
}
