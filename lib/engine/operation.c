#include "engine/operation.h"

#include "base/error.h"
#include "base/random.h"
#include "base/waiter.h"
#include "call/bounce.h"
#include "comm/failure.h"
#include "comm/tuned.h"
#include "device/device_stream.h"
#include "engine/engine.h"
#include "exec/executor.h"
#include "shm/record.h"

#include <stdlib.h>

/* A call that another rank had finished before the failure has this long to finish here too. */
#define FINISH_GRACE 0.2

/* A peer that stops in the middle of a failed transfer for this long counts as lost. */
#define DRAIN_TIME 10.0

enum { MESSAGES_BETWEEN_PACING = 256 };

static tutti_status number_exchange(struct operation *operation)
{
    tutti_comm *comm = operation->comm;
    const struct call *call = &operation->description.call;

    if (!engine_of(comm)->exchanges)
        engine_of(comm)->exchanges =
            calloc(2 * (size_t)comm->team.size, sizeof *engine_of(comm)->exchanges);
    if (!engine_of(comm)->exchanges)
        return fail(TUTTI_ERR_NO_MEMORY, "no memory to count the messages of %d ranks",
                    comm->team.size);
    operation->sequence = ++engine_of(comm)->exchanges[2 * call->root + (call->collective == RECV)];
    return TUTTI_OK;
}

/* Adds the call's name to the error. A mismatch fails the communicator, since the peers are in a
 * call that this rank will not make again. */
static tutti_status refuse(struct operation *operation, tutti_status status)
{
    if (status == TUTTI_ERR_MISMATCH) {
        watch_raise_own_mismatch(operation);
        return failure_report(operation->comm);
    }
    struct record record = record_called(operation->description.call.collective, operation->caller);
    return fail(status, "%s on rank %d: %s", record_name(record), operation->comm->team.rank,
                error_text());
}

tutti_status operation_finish_describing(struct operation *operation, tutti_status status)
{
    return status == TUTTI_OK ? number_exchange(operation) : refuse(operation, status);
}

static void check_default_stream(struct operation *operation, tutti_status status)
{
    if (likely(status == TUTTI_OK))
        return;
    char text[FAILURE_BYTES];

    snprintf(text, sizeof text, "%s on %s failed on rank %d: %s",
             record_name(record_called(operation->description.call.collective, operation->caller)),
             comm_title(operation->comm).text, operation->comm->team.rank, error_text());
    failure_raise(operation->comm, status, text);
}

void operation_follow_default_stream(struct operation *operation)
{
    const struct call *call = &operation->description.call;
    int device = call_device(call), output = call->output.whole.device;
    tutti_status status = device_backlog_add(device, &operation->backlog);

    if (status == TUTTI_OK && output != HOST && output != device)
        status = device_backlog_add(output, &operation->backlog);
    check_default_stream(operation, status);
}

/* The communicator's failure ends the wait too. */
static bool awaits_default_stream(struct operation *operation)
{
    check_default_stream(operation, device_backlog_poll(&operation->backlog));
    if (channel_failure(operation->comm->channel) != TUTTI_OK)
        device_backlog_drop(&operation->backlog);
    return operation->backlog != NULL;
}

static void start_exchange(struct operation *operation)
{
    const tutti_comm *comm = operation->comm;
    const struct call *call = &operation->description.call;
    bool sending = call->collective == SEND;

    operation->path = BY_TRANSFER;
    operation->transfer = (struct transfer){
        .route = comm_route(comm, call->root),
        .key = {.comm = comm->id,
                .sequence = operation->sequence,
                .from = sending ? comm->team.rank : call->root,
                .to = sending ? call->root : comm->team.rank,
                .kind = P2P_EXCHANGE},
        .view = sending ? call->input.whole : call->output.whole,
        .eager_bytes = world_eager_bytes(comm->world),
        .revoked = &comm->revoked,
        .sending = sending,
        .paced = operation->sequence % MESSAGES_BETWEEN_PACING == 0,
    };
}

static uint64_t sign(uint64_t signature, const struct call *call, struct record record, int size)
{
    const struct view *blocks = call->input.blocks ? call->input.blocks : call->output.blocks;

    signature =
        hash_step(hash_step(signature, record.bytes), record.facts ^ call->element_bytes << 40);
    if (unlikely(blocks != NULL) && !collective_is(call->collective, PRIVATE_SIZES))
        for (int block = 0; block < size; block++)
            signature = hash_step(signature, blocks[block].bytes);
    return signature;
}

/* Gives the call that runs instead; or NULL, and then `status` tells why. */
static const struct call *start_bounce(struct operation *operation)
{
    const struct team *team = &operation->comm->team;

    /* Reading a GPU may stall, and meanwhile the operation is watched as an idle node collective.
     */
    operation->path = BY_NODE_COLL;
    operation->coll = (struct node_coll){.channel = operation->comm->channel};
    if (!operation->bounce)
        operation->status =
            bounce_create(&operation->description.call, team->rank, &operation->bounce);
    return operation->bounce ? &operation->bounce->call : NULL;
}

static void start_collective(struct operation *operation)
{
    tutti_comm *comm = operation->comm;
    struct channel *channel = comm->channel;
    const struct call *call = &operation->description.call;
    struct record record = record_of(call);

    if (unlikely(operation->then != NULL))
        record.facts |= RECORD_CREATES;
    operation->sequence = ++comm->sequence;
    channel->signature = sign(channel->signature, call, record, comm->team.size);
    record.facts |= (uint64_t)operation->caller << RECORD_CALLER_SHIFT;
    record_publish(channel->own, operation->sequence, record);
    atomic_store_explicit(&channel->node_rank->control->last_slot,
                          (uint32_t)channel->slot_index + 1, memory_order_release);

    /* With nothing to move the ranks still meet, so that one with another count is found out. */
    static const struct call meeting = {
        .collective = BARRIER, .input.whole.device = HOST, .output.whole.device = HOST};
    if (unlikely(call_is_empty(call)))
        call = &meeting;
    if (unlikely(call->bounces || operation->bounce) && !(call = start_bounce(operation)))
        return;
    if (collective_is(call->collective, NEIGHBORS)) {
        operation->path = BY_NEIGHBORS;
        operation->status = neighborhood_start(engine_of(comm)->neighborhood, call);
    } else if (!operation_runs_as_node_coll(comm, call)) {
        operation->path = BY_PLAN;
        operation->status = executor_start(&engine_of(comm)->executor, comm, call);
    } else {
        operation->path = BY_NODE_COLL;
        node_coll_start(&operation->coll, channel, call);
        operation->coll.spin_polls = operation->spin_polls;
        if (unlikely(operation->ticket != NULL))
            gpu_stream_follow(&operation->coll, operation->ticket);
    }
}

static inline bool run(struct operation *operation)
{
    bool done = false;

    if (likely(operation->path == BY_NODE_COLL)) {
        done = node_coll_advance(&operation->coll);
        operation->status = operation->coll.status;
    } else if (operation->path == BY_TRANSFER) {
        p2p_progress();
        operation->status = transfer_advance(&operation->transfer);
        done = operation->transfer.done;
    } else if (operation->path == BY_NEIGHBORS) {
        operation->status = neighborhood_advance(engine_of(operation->comm)->neighborhood,
                                                 operation->spin_polls, &done);
    } else {
        operation->status = executor_advance(engine_of(operation->comm)->executor, &done);
    }
    if (likely(!done || !operation->bounce))
        return done;
    operation->status = bounce_finish(operation->bounce);
    return operation->status == TUTTI_OK;
}

/* Handles a fault that this rank has found and set as the last error. A peer's failure may be its
 * real cause. */
static void handle_fault(struct operation *operation)
{
    if (operation->status == TUTTI_ERR_MISMATCH && !operation_is_exchange(operation)) {
        operation->state = OPERATION_SUSPENDED;
        watch_suspect_mismatch(operation);
    } else {
        watch_raise_fault(operation);
    }
}

static double failing_for(struct operation *operation)
{
    double time = now();

    if (operation->failure_seen == 0)
        operation->failure_seen = time;
    return time - operation->failure_seen;
}

static bool may_still_finish(struct operation *operation)
{
    const struct slot *origin = channel_failure_origin(operation->comm->channel);

    return operation->state == OPERATION_RUNNING && operation->status == TUTTI_OK &&
           !operation_is_exchange(operation) &&
           operation->sequence <= atomic_load(&origin->spared) &&
           failing_for(operation) < FINISH_GRACE;
}

static bool belongs_to(struct unexpected_message *unexpected, const void *comm)
{
    const struct p2p_key *key = &unexpected->envelope.key;

    return key->kind <= P2P_EXCHANGE && key->to == ((const tutti_comm *)comm)->team.rank &&
           memcmp(&key->comm, &((const tutti_comm *)comm)->id, sizeof key->comm) == 0;
}

static bool abandon(struct operation *operation)
{
    tutti_comm *comm = operation->comm;
    bool force = failing_for(operation) > DRAIN_TIME;

    if (operation->path == BY_NODE_COLL)
        return node_coll_abandon(&operation->coll);
    /* Peers' sends end when their unexpected messages are dropped. */
    p2p_progress();
    p2p_sweep(belongs_to, comm);
    channel_revoke(comm->channel);
    if (operation->path == BY_TRANSFER)
        return transfer_abandon(&operation->transfer, force);
    if (operation->path == BY_NEIGHBORS)
        return neighborhood_abandon(engine_of(comm)->neighborhood, force);
    return !engine_of(comm)->executor || executor_abandon(engine_of(comm)->executor, force);
}

bool operation_revoke(struct operation *operation)
{
    tutti_comm *comm = operation->comm;

    atomic_store(&comm->revoked, true);
    channel_revoke(comm->channel);
    if (operation->state == OPERATION_NEW || operation->state == OPERATION_OVER ||
        operation->path == BY_NODE_COLL)
        return true;
    bool force = failing_for(operation) > DRAIN_TIME;
    /* A peer may be waiting for its own buffers in the same way. */
    p2p_sweep(belongs_to, comm);
    if (operation->path == BY_TRANSFER)
        return transfer_revoke(&operation->transfer, force);
    if (operation->path == BY_NEIGHBORS)
        return neighborhood_revoke(engine_of(comm)->neighborhood, force);
    return !engine_of(comm)->executor || executor_revoke(engine_of(comm)->executor, force);
}

static inline bool end(struct operation *operation, tutti_status status)
{
    operation->status = status;
    operation->state = OPERATION_OVER;
    if (unlikely(operation->bounce != NULL)) {
        bounce_free(operation->bounce);
        operation->bounce = NULL;
    }
    if (unlikely(operation->watch.started != 0))
        watch_end(&operation->watch);
    if (unlikely(operation->then != NULL) && operation->then(operation)) {
        operation->state = OPERATION_NEW;
        return false;
    }
    return true;
}

static inline const char *path_of(const struct operation *operation)
{
    if (unlikely(call_is_empty(&operation->description.call)))
        return "none";
    if (operation->path == BY_NEIGHBORS)
        return engine_of(operation->comm)->neighborhood->path;
    return operation->path == BY_NODE_COLL
               ? operation->coll.path
               : executor_algorithm(engine_of(operation->comm)->executor);
}

static inline bool succeed(struct operation *operation)
{
    tutti_comm *comm = operation->comm;

    atomic_thread_fence(memory_order_acquire);
    /* A barrier reads nothing that a failing peer takes back. */
    if (unlikely(channel_failure(comm->channel) != TUTTI_OK) &&
        operation->description.call.collective != BARRIER &&
        (atomic_load(&comm->revoked) || !channel_reads_hold(comm->channel)))
        return end(operation, channel_failure(comm->channel));
    if (likely(operation->path != BY_TRANSFER)) {
        record_finish(comm->channel->own, operation->sequence);
        atomic_store_explicit(&comm->last_path, path_of(operation), memory_order_relaxed);
    }
    return end(operation, TUTTI_OK);
}

bool operation_advance(struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;

    if (unlikely(operation->backlog != NULL) && awaits_default_stream(operation))
        return false;
    /* Read first, so that what a peer posted before it failed is seen by the attempt below. */
    tutti_status failure = channel_failure(channel);

    if (operation->state == OPERATION_NEW) {
        if (unlikely(failure != TUTTI_OK))
            return end(operation, failure);
        operation->state = OPERATION_RUNNING;
        if (unlikely(operation_is_exchange(operation)))
            start_exchange(operation);
        else
            start_collective(operation);
    }
    if (likely(operation->state == OPERATION_RUNNING)) {
        if (likely(operation->status == TUTTI_OK) && run(operation))
            return succeed(operation);
        if (unlikely(operation->status != TUTTI_OK)) {
            handle_fault(operation);
            failure = channel_failure(channel);
        }
    }
    if (likely(failure == TUTTI_OK) || may_still_finish(operation))
        return false;
    operation->state = OPERATION_FAILING;
    failure_notice(operation->comm);
    return abandon(operation) && end(operation, failure);
}

uint64_t operation_activity(const struct operation *operation)
{
    if (operation->state != OPERATION_RUNNING)
        return operation->state;
    if (operation->path == BY_TRANSFER)
        return operation->transfer.started + operation->transfer.finished;
    if (operation->path == BY_NEIGHBORS)
        return engine_of(operation->comm)->neighborhood->activity;
    return atomic_load_explicit(&operation->comm->channel->own->consumed, memory_order_relaxed) +
           (operation->path == BY_PLAN ? executor_activity(engine_of(operation->comm)->executor)
                                       : 0);
}

int operation_awaited(const struct operation *operation, int *ranks, int limit)
{
    if ((operation->state != OPERATION_RUNNING && operation->state != OPERATION_FAILING) ||
        operation->path == BY_NODE_COLL)
        return 0;
    if (operation->path == BY_PLAN)
        return executor_awaited(engine_of(operation->comm)->executor, ranks, limit);
    if (operation->path == BY_NEIGHBORS)
        return neighborhood_awaited(engine_of(operation->comm)->neighborhood, ranks, limit);
    ranks[0] = transfer_peer(&operation->transfer);
    return 1;
}

bool operation_wait(struct operation *operation, double seconds)
{
    struct waiter waiter = {.needed = operation->comm,
                            .oversubscribed =
                                operation->comm->channel->node_rank->tuning.oversubscribed};
    double started = 0;

    do {
        double time = waiter_pause(&waiter, operation_activity(operation));

        if (time == 0)
            continue;
        watch_operation(operation, time);
        if (started == 0)
            started = time;
        if (time - started > seconds)
            return false;
    } while (!operation_advance_in_turn(operation));
    return true;
}

tutti_status operation_result(const struct operation *operation)
{
    if (likely(operation->status == TUTTI_OK))
        return TUTTI_OK;
    if (operation->error)
        error_set("%s", operation->error);
    else if (tutti_comm_status(operation->comm) == TUTTI_OK)
        error_set("an operation failed with %s", tutti_status_name(operation->status));
    return operation->status;
}
