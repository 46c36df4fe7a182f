#include "engine/buffered.h"

#include "base/waiter.h"
#include "call/bounce.h"
#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "engine/work.h"

/* On one communicator. Past this many, a call blocks. */
enum { MOST_BUFFERED = 64 };

/* Peers that are merely a little behind catch up in this time, which costs less than the engine. */
#define SPIN_SECONDS 200e-6

static atomic_int unfinished;

static void note_end(struct operation *operation)
{
    atomic_fetch_sub(&engine_of(operation->comm)->buffered, 1);
    atomic_fetch_sub(&unfinished, 1);
}

/* The operation may have started already, and then it has its number. */
static void hand_to_engine(struct operation *operation)
{
    tutti_comm *comm = operation->comm;

    if (atomic_load(&engine_of(comm)->queued) == 0)
        engine_of(comm)->last_number = comm->sequence;
    engine_of(comm)->last_number += operation->state == OPERATION_NEW;
    operation->spin_polls = 0;
    operation->on_completion = note_end;
    atomic_fetch_add(&engine_of(comm)->buffered, 1);
    atomic_fetch_add(&unfinished, 1);
    engine_submit(operation);
    progress_thread_wake();
}

static bool may_return(const struct operation *operation)
{
    return operation->state <= OPERATION_RUNNING &&
           channel_failure(operation->comm->channel) == TUTTI_OK &&
           atomic_load(&engine_of(operation->comm)->buffered) < MOST_BUFFERED &&
           progress_thread_start() == TUTTI_OK;
}

bool run_buffered(const struct request *request, tutti_comm *comm, tutti_status *status)
{
    struct operation *operation = operation_create(comm, request);

    if (!operation)
        return false;
    const struct call *call = &operation->description.call;
    if (operation_prepare(operation) != TUTTI_OK ||
        (!call_is_empty(call) &&
         bounce_create(call, comm->team.rank, &operation->bounce) != TUTTI_OK)) {
        operation_release(operation);
        return false;
    }
    while (!operation_block_for(operation, SPIN_SECONDS)) {
        if (may_return(operation)) {
            hand_to_engine(operation);
            *status = TUTTI_OK;
            return true;
        }
    }
    *status = operation_result(operation);
    operation_release(operation);
    return true;
}

void buffered_flush(void)
{
    struct waiter waiter = {0};

    for (int left = 0; (left = atomic_load(&unfinished)) > 0;)
        waiter_pause(&waiter, (uint64_t)left);
}
