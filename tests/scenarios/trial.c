/* Hands a prepared call to Tutti. */
#include "call.h"

#include "../device/test_memory.h"

#define ARRAY(side, name) ((side)->no_arrays ? NULL : (side)->name)
#define WHOLE(side) (side)->pointer, (side)->count, (side)->type
#define PARTS(side) (side)->pointer, ARRAY(side, counts), ARRAY(side, displacements)
#define HOW call->comm, call->stream, work

static tutti_status start_reduction(const struct call *call, tutti_work **work)
{
    const void *send = call->send.pointer;
    void *recv = call->recv.pointer;
    const struct side *input = call->send.blocks ? &call->send : &call->recv;

    switch (call->trial.collective) {
    case ALLREDUCE:
        return tutti_allreduce(send, recv, input->count, input->type, call->op, HOW);
    case REDUCE:
        return tutti_reduce(send, recv, input->count, input->type, call->op, call->root, HOW);
    case REDUCE_SCATTER:
        return tutti_reduce_scatter(send, recv, input->count, input->type, call->op, HOW);
    case REDUCE_SCATTERV:
        return tutti_reduce_scatterv(send, recv, ARRAY(input, counts), input->type, call->op, HOW);
    case SCAN:
        return tutti_scan(send, recv, input->count, input->type, call->op, HOW);
    default:
        return tutti_exscan(send, recv, input->count, input->type, call->op, HOW);
    }
}

tutti_status call_start(const struct call *call, tutti_work **work)
{
    const struct side *send = &call->send, *recv = &call->recv;

    buffer_queue_arrival(&send->buffer, call->stream);
    buffer_queue_arrival(&recv->buffer, call->stream);
    switch (call->trial.collective) {
    case BARRIER:
        return tutti_barrier(HOW);
    case BROADCAST:
        return tutti_broadcast(WHOLE(recv), call->root, HOW);
    case ALLGATHER:
        return tutti_allgather(WHOLE(send), WHOLE(recv), HOW);
    case ALLGATHERV:
        return tutti_allgatherv(WHOLE(send), PARTS(recv), recv->type, HOW);
    case GATHER:
        return tutti_gather(WHOLE(send), WHOLE(recv), call->root, HOW);
    case GATHERV:
        return tutti_gatherv(WHOLE(send), PARTS(recv), recv->type, call->root, HOW);
    case SCATTER:
        return tutti_scatter(WHOLE(send), WHOLE(recv), call->root, HOW);
    case SCATTERV:
        return tutti_scatterv(PARTS(send), send->type, WHOLE(recv), call->root, HOW);
    case ALLTOALL:
        return tutti_alltoall(WHOLE(send), WHOLE(recv), HOW);
    case ALLTOALLV:
        return tutti_alltoallv(PARTS(send), send->type, PARTS(recv), recv->type, HOW);
    case ALLTOALLW:
        return tutti_alltoallw(PARTS(send), ARRAY(send, types), PARTS(recv), ARRAY(recv, types),
                               HOW);
    case SEND:
        return tutti_send(WHOLE(send), call->root, HOW);
    case RECV:
        return tutti_recv(WHOLE(recv), call->root, HOW);
    default:
        return start_reduction(call, work);
    }
}

/* A call without a stream has to follow the default stream. */
static struct call *prepare_late(struct trial trial, tutti_comm *comm)
{
    struct call *call = call_prepare(trial, comm);

    if (call->stream == TUTTI_NO_STREAM) {
        buffer_store_late(&call->send.buffer);
        buffer_store_late(&call->recv.buffer);
    }
    return call;
}

struct pending start_trial(struct trial trial, tutti_comm *comm)
{
    struct pending pending = {.call = prepare_late(trial, comm)};

    must_succeed(call_start(pending.call, &pending.work), pending.call->description);
    call_free_types(pending.call);
    return pending;
}

void finish_trial(struct pending pending)
{
    const struct call *call = pending.call;

    if (call->stream != TUTTI_NO_STREAM && call->seed >> 20 & 1)
        must_succeed(tutti_work_join(pending.work, call->stream), call->description);
    else
        must_succeed(tutti_work_wait(pending.work, TUTTI_KEEP_TIMEOUT), call->description);
    MUST(tutti_work_free(pending.work));
    call_finish(pending.call);
}

void finish_if_any(struct pending *pending)
{
    if (pending->call)
        finish_trial(*pending);
    pending->call = NULL;
}

struct call *record_trial(struct trial trial, tutti_comm *comm)
{
    struct call *call = prepare_late(trial, comm);

    must_succeed(call_start(call, NULL), call->description);
    return call;
}

void run_trial(struct trial trial, tutti_comm *comm)
{
    if (trial.nonblocking)
        finish_trial(start_trial(trial, comm));
    else
        call_finish(record_trial(trial, comm));
}

void sample_trial(struct trial trial, tutti_comm *comm)
{
    if (mix(trial_seed(&trial, comm), 0) % job.sample == 0)
        run_trial(trial, comm);
}

size_t four_each(int from, int to)
{
    (void)from;
    (void)to;
    return 4;
}

struct trial vary(struct trial trial, const tutti_comm *comm)
{
    uint64_t chance = trial_seed(&trial, comm);

    if (collective_is(trial.collective, FROM_ROOT | TO_ROOT))
        trial.root = (int)draw(&chance, (size_t)tutti_comm_size(comm));
    trial.in_place = draw(&chance, 3) == 0;
    trial.nonblocking = draw(&chance, 3) == 0;
    return trial;
}

struct trial random_trial(uint64_t *chance, const tutti_comm *comm)
{
    static const char *const kinds[][2] = {{"float32", "sum"},        {"float32", "sum"},
                                           {"uint8", "bxor"},         {"float16", "avg"},
                                           {"int64_int32", "maxloc"}, {"matrix", "matrix product"}};
    size_t kind = draw(chance, LENGTH_OF(kinds));
    struct trial trial = {.type = kinds[kind][0], .op = kinds[kind][1], .salt = *chance};

    trial.collective = (enum collective)draw(chance, COLLECTIVE_COUNT);
    trial.count = draw(chance, (size_t)2 << draw(chance, 13));
    if (!operation_named(trial.op)->serves && draw(chance, 4) == 0) {
        trial.shaping = SHAPED_AT_RANDOM;
        trial.grain = 1 + draw(chance, 3);
    }
    return vary(trial, comm);
}

tutti_status attempt_random_trial(uint64_t *chance, tutti_comm *comm, struct call **failed)
{
    struct trial trial = random_trial(chance, comm);
    tutti_work *work = NULL;

    /* Long calls give a fault the time to strike in their middle. */
    trial.count *= operation_named(trial.op)->serves ? 1 : 8;
    *failed = call_prepare(trial, comm);

    tutti_status status = call_start(*failed, trial.nonblocking ? &work : NULL);
    if (work) {
        status = tutti_work_wait(work, TUTTI_KEEP_TIMEOUT);
        MUST(tutti_work_free(work));
    }
    call_await_stream(*failed);
    /* An error does not wait for Tutti's stream to drain, but cudaFree() would. */
    if (status != TUTTI_OK && (*failed)->stream != TUTTI_NO_STREAM)
        test_memory_free_waiting(test_memory_allocate(TEST_MEMORY_DEVICE, 1));
    if (status == TUTTI_OK && !work && (*failed)->stream != TUTTI_NO_STREAM)
        status = tutti_comm_status(comm);
    if (status == TUTTI_OK)
        call_finish(*failed);
    return status;
}

void expect_usable(tutti_comm *comm)
{
    EXPECT_STATUS(tutti_comm_status(comm), TUTTI_OK, NULL);
    run_trial((struct trial){.collective = ALLREDUCE, .count = 3}, comm);
    run_trial((struct trial){.collective = ALLREDUCE, .count = 20000}, comm);
}
