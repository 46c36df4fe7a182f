#include "engine/work.h"

#include "base/error.h"
#include "base/waiter.h"
#include "comm/failure.h"
#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "engine/stream/join.h"
#include "engine/stream/stream_call.h"
#include "tutti_private.h"

#include <stdlib.h>

tutti_work *work_create(void)
{
    struct scratch *memory = scratch_take(sizeof(tutti_work));

    if (!memory)
        return NULL;
    tutti_work *work = (tutti_work *)memory->data;
    *work =
        (tutti_work){.references = 1, .capacity = 1, .operations = &work->only, .memory = memory};
    return work;
}

tutti_status work_add(tutti_work *work, struct operation *operation)
{
    if (work->count == work->capacity) {
        size_t capacity = 32 * (size_t)work->capacity;
        struct scratch *list = scratch_take(capacity * sizeof(void *));

        if (!list)
            return TUTTI_ERR_NO_MEMORY;
        work->operations =
            memcpy(list->data, work->operations, (size_t)work->count * sizeof(void *));
        scratch_give(work->list);
        work->list = list;
        work->capacity = (int)capacity;
    }
    atomic_fetch_add(&operation->references, 1);
    work->operations[work->count++] = operation;
    return TUTTI_OK;
}

void work_release(tutti_work *work)
{
    if (!work || atomic_fetch_sub(&work->references, 1) != 1)
        return;
    for (int index = 0; index < work->count; index++)
        operation_release(work->operations[index]);
    scratch_give(work->list);
    scratch_give(work->memory);
}

/* Applies `action` to every type that the operation may read after the program has freed it. */
static void visit_block_types(const struct operation *operation,
                              void (*action)(const struct type *))
{
    const struct call *call = &operation->description.call;

    if (!collective_is(call->collective, TYPED))
        return;
    for (int block = 0; block < call->input.block_count; block++)
        action(call->input.blocks[block].type);
    for (int block = 0; block < call->output.block_count; block++)
        action(call->output.blocks[block].type);
}

struct operation *operation_create(tutti_comm *comm, const struct request *request)
{
    struct scratch *memory = scratch_take(sizeof(struct operation));

    if (!memory)
        return NULL;
    struct operation *operation = (struct operation *)memory->data;
    *operation = (struct operation){
        .request = *request, .collectives = 1, .references = 1, .memory = memory};
    operation_init(operation, comm);
    operation->description.call.collective = request->collective;
    operation->types[0] = type_of(request->send.type);
    operation->types[1] = type_of(request->recv.type);
    comm_retain(comm);
    type_retain(operation->types[0]);
    type_retain(operation->types[1]);
    op_retain(request->op);
    return operation;
}

tutti_status operation_hold(const struct operation *operation, struct holds *holds)
{
    tutti_status status = holds_take(holds, &operation->description.call);

    if (status != TUTTI_OK)
        failure_raise(operation->comm, status, error_text());
    return status;
}

tutti_status operation_prepare(struct operation *operation)
{
    tutti_status status = tutti_comm_status(operation->comm);

    if (unlikely(operation->is_captured))
        device_classify_for(operation->stream_call->stream);
    if (status == TUTTI_OK)
        status = operation_describe(operation, &operation->request);
    if (unlikely(operation->is_captured))
        device_classify_for(TUTTI_NO_STREAM);
    operation->described = status == TUTTI_OK;
    if (!operation->described)
        return status;
    visit_block_types(operation, type_retain);
    if (!operation->stream_call)
        status = stream_call_follow_graphs(operation);
    if (status == TUTTI_OK && operation->stream_call)
        status = stream_call_check(operation);
    if (status != TUTTI_OK)
        operation_return_number(operation);
    return status == TUTTI_OK ? operation_hold(operation, &operation->holds) : status;
}

void operation_release(struct operation *operation)
{
    if (atomic_fetch_sub(&operation->references, 1) != 1)
        return;
    if (operation->described)
        visit_block_types(operation, type_release);
    holds_drop(&operation->holds);
    stream_call_free(operation);
    gpu_work_close(operation);
    join_flag_free(atomic_load(&operation->join_flag));
    scratch_give(operation->description.blocks);
    type_release(operation->types[0]);
    type_release(operation->types[1]);
    op_release(operation->request.op);
    comm_release(operation->comm);
    free(operation->error);
    scratch_give(operation->memory);
}

void work_report(struct operation *operation)
{
    tutti_work *work = operation->work;

    operation->work = NULL;
    atomic_store(&operation->done, true);
    join_release(operation);
    work_release(work);
}

void work_complete(struct operation *operation)
{
    holds_drop(&operation->holds);
    if (operation->gpu && !operation->stream_call)
        atomic_fetch_sub(&unordered_gpu_operations, 1);
    gpu_work_close(operation);
    if (operation->unordered_in)
        atomic_fetch_sub(&operation->unordered_in->unordered, 1);
    work_report(operation);
    if (operation->on_completion)
        operation->on_completion(operation);
    operation_release(operation);
}

void work_fail_comms(tutti_work *work, tutti_status status, const char *text)
{
    for (int index = 0; work && index < work->count; index++) {
        tutti_comm *comm = work->operations[index]->comm;

        if (atomic_load(&comm->state) == COMM_READY)
            failure_raise(comm, status, text);
    }
}

tutti_status work_check_started(const tutti_work *work, const char *caller)
{
    if (!work)
        return fail(TUTTI_ERR_INVALID, "%s: the work is NULL", caller);
    if (atomic_load(&work->grouping) ||
        (work->count > 0 && !atomic_load(&work->operations[0]->submitted)))
        return fail(TUTTI_ERR_INVALID, "%s: this work does not start until its group ends", caller);
    return TUTTI_OK;
}

/* A captured call runs only in the replays of its graph. */
static tutti_status check_awaitable(const tutti_work *work, const char *caller)
{
    tutti_status status = work_check_started(work, caller);

    if (status == TUTTI_OK && unlikely(work->has_captured))
        return fail(
            TUTTI_ERR_INVALID,
            "%s: the work belongs to a CUDA graph, so only that graph's streams can join it",
            caller);
    return status;
}

/* The first operation from `index` on that is not done. */
static int first_pending(const tutti_work *work, int index)
{
    while (index < work->count && atomic_load(&work->operations[index]->done))
        index++;
    return index;
}

tutti_status work_result(const tutti_work *work)
{
    for (int index = 0; index < work->count; index++)
        if (atomic_load(&work->operations[index]->done) &&
            work->operations[index]->status != TUTTI_OK)
            return operation_result(work->operations[index]);
    return TUTTI_OK;
}

static bool is_oversubscribed(const tutti_work *work, int index)
{
    const struct operation *operation = work->operations[index];

    return operation->create || operation->comm->channel->node_rank->tuning.oversubscribed;
}

tutti_status tutti_work_wait(tutti_work *work, double seconds)
{
    tutti_status status = check_awaitable(work, "tutti_work_wait");

    if (status != TUTTI_OK)
        return status;
    if (seconds != TUTTI_KEEP_TIMEOUT && !(seconds >= 0))
        return fail(TUTTI_ERR_INVALID,
                    "tutti_work_wait: the timeout is %g; it must not be negative", seconds);
    int pending = first_pending(work, 0);
    if (pending == work->count)
        return work_result(work);

    double time = seconds == TUTTI_KEEP_TIMEOUT ? 0 : now();
    for (int index = pending; time != 0 && index < work->count; index++)
        watch_set_deadline(&work->operations[index]->watch, time, seconds);
    struct waiter waiter = {.oversubscribed = is_oversubscribed(work, pending)};
    while ((pending = first_pending(work, pending)) < work->count) {
        waiter.needed = work->operations[pending]->comm;
        progress_note_driver();
        waiter_pause(&waiter, (uint64_t)pending);
    }
    status = work_result(work);
    /* The expiry of an operation with a handle of its own has not failed the rest of its group. */
    if (status == TUTTI_ERR_TIMEOUT && time != 0 && now() >= time + seconds)
        work_fail_comms(work, status, error_text());
    return status;
}

tutti_status work_wait_for_unordered(tutti_work *work)
{
    for (int index = 0; index < work->count; index++) {
        const struct operation *operation = work->operations[index];

        if ((operation->stream_call && operation->stream_call->stream != TUTTI_NO_STREAM) ||
            atomic_load(&operation->done))
            continue;
        struct waiter waiter = {.needed = operation->comm,
                                .oversubscribed = is_oversubscribed(work, index)};
        while (!atomic_load(&operation->done)) {
            progress_note_driver();
            waiter_pause(&waiter, 0);
        }
    }
    return work_result(work);
}

tutti_status tutti_work_test(tutti_work *work, bool *done)
{
    tutti_status status = check_awaitable(work, "tutti_work_test");

    if (!done)
        return fail(TUTTI_ERR_INVALID, "tutti_work_test: `done` is NULL");
    *done = false;
    if (status != TUTTI_OK)
        return status;
    int pending = first_pending(work, 0);
    if (pending < work->count && engine_progress_for(work->operations[pending]->comm, now()))
        progress_note_driver();
    *done = first_pending(work, pending) == work->count;
    return *done ? work_result(work) : TUTTI_OK;
}

bool tutti_private_work_is_done(const tutti_work *work)
{
    return first_pending(work, 0) == work->count;
}

tutti_status tutti_work_abort(tutti_work *work)
{
    if (!work)
        return fail(TUTTI_ERR_INVALID, "tutti_work_abort: the work is NULL");
    for (int index = 0; index < work->count; index++)
        tutti_comm_abort(work->operations[index]->comm);
    return TUTTI_OK;
}

tutti_status tutti_work_free(tutti_work *work)
{
    work_release(work);
    return TUTTI_OK;
}
