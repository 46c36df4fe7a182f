#include "engine/operation.h"

#include "base/error.h"
#include "base/random.h"
#include "base/waiter.h"
#include "call/bounce.h"
#include "comm/failure.h"
#include "comm/tuned.h"
#include "engine/gpu_work.h"
#include "engine/stream/join.h"
#include "exec/executor.h"
#include "shm/record.h"

#include <stdlib.h>

/* A call that another rank had finished before the failure has this long to finish here too. */
#define FINISH_GRACE 0.2

/* A peer that stops in the middle of a failed transfer for this long counts as lost. */
#define DRAIN_TIME 10.0

enum { MESSAGES_BETWEEN_PACING = 256 };

static size_t exchange_index(const struct call *call)
{
    return 2 * (size_t)call->root + (call->collective == RECV);
}

/* A captured call gets its number in each replay. */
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
    operation->sequence = engine_of(comm)->exchanges[exchange_index(call)] +=
        !operation->is_captured;
    return TUTTI_OK;
}

void operation_return_number(const struct operation *operation)
{
    if (operation_is_exchange(operation) && !operation->is_captured)
        engine_of(operation->comm)->exchanges[exchange_index(&operation->description.call)]--;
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

struct chain *operation_chain(const struct operation *operation)
{
    struct engine_comm *comm = engine_of(operation->comm);
    struct chain *_Atomic *chains = atomic_load(&comm->message_chains);

    if (!operation_is_exchange(operation))
        return &comm->chain;
    return chains ? atomic_load(&chains[exchange_index(&operation->description.call)]) : NULL;
}

struct chain *operation_make_chain(const struct operation *operation)
{
    struct chain *chain = operation_chain(operation);

    if (likely(chain != NULL || !operation_is_exchange(operation)))
        return chain;
    struct engine_comm *comm = engine_of(operation->comm);
    int size = operation->comm->team.size;
    struct chain *_Atomic *chains = atomic_load(&comm->message_chains);

    if (!chains)
        atomic_store(&comm->message_chains, chains = calloc(2 * (size_t)size, sizeof *chains));
    if (!chains || !(chain = calloc(1, sizeof *chain))) {
        error_set("no memory to order the messages of %d ranks", size);
        return NULL;
    }
    chain->last_started = operation->sequence - !operation->is_captured;
    atomic_store(&chains[exchange_index(&operation->description.call)], chain);
    return chain;
}

void operation_note_started(struct chain *chain, uint64_t call)
{
    for (uint64_t last = atomic_load(&chain->last_started);
         last < call && !atomic_compare_exchange_weak(&chain->last_started, &last, call);)
        ;
}

struct p2p_key operation_exchange_key(const struct operation *operation, uint64_t sequence)
{
    const struct call *call = &operation->description.call;
    int own = operation->comm->team.rank;

    return (struct p2p_key){.comm = operation->comm->id,
                            .sequence = sequence,
                            .from = call->collective == SEND ? own : call->root,
                            .to = call->collective == SEND ? call->root : own,
                            .kind = P2P_EXCHANGE};
}

static void count_replays_in(struct operation *operation, struct chain *chain)
{
    if (operation->is_captured) {
        operation->sequence =
            atomic_load(&chain->last_started) + atomic_fetch_add(&chain->replays, 1) + 1;
        return;
    }
    operation_note_started(chain, operation->sequence);
    operation->sequence += atomic_load(&chain->replays);
}

static void start_exchange(struct operation *operation)
{
    const tutti_comm *comm = operation->comm;
    const struct call *call = &operation->description.call;
    struct chain *chain = operation_chain(operation);
    struct gpu_work *gpu = operation->gpu;
    bool sending = call->collective == SEND;

    if (unlikely(chain != NULL))
        count_replays_in(operation, chain);
    operation->path = BY_TRANSFER;
    operation->transfer = (struct transfer){
        .route = comm_route(comm, call->root),
        .key = operation_exchange_key(operation, operation->sequence),
        .view = sending ? call->input.whole : call->output.whole,
        .eager_bytes = world_eager_bytes(comm->world),
        .queue = call->queue,
        .sending = sending,
        .paced = operation->sequence % MESSAGES_BETWEEN_PACING == 0,
    };
    if (unlikely(gpu != NULL) && gpu->has_exchange) {
        gpu->exchange = (struct gpu_exchange){.channel = comm->channel, .call = call};
        gpu_work_chain_id(operation, &gpu->exchange.chain);
    }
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
static const struct call *start_bounce(struct operation *operation, const struct call *call)
{
    operation->path = BY_NODE_COLL;
    operation->coll = (struct node_coll){.channel = operation->comm->channel};
    if (!operation->bounce)
        operation->status = bounce_create(call, operation->comm->team.rank, &operation->bounce);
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
    operation->earlier_signature = channel->signature;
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
    else if (unlikely(operation->gpu != NULL) && operation->gpu->mirror)
        call = &operation->gpu->mirror->call;
    if (unlikely(call->bounces || operation->bounce) && !(call = start_bounce(operation, call)))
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
    }
}

ALWAYS_INLINE bool run_path(struct operation *operation)
{
    bool done = false;

    if (likely(operation->path == BY_NODE_COLL)) {
        done = node_coll_advance(&operation->coll);
        operation->status = operation->coll.status;
    } else if (operation->path == BY_TRANSFER) {
        p2p_progress();
        if (unlikely(operation->gpu != NULL) && operation->gpu->has_exchange) {
            operation->status =
                gpu_exchange_advance(&operation->gpu->exchange, &operation->transfer, &done);
        } else {
            operation->status = transfer_advance(&operation->transfer);
            done = operation->transfer.done;
        }
    } else if (operation->path == BY_NEIGHBORS) {
        operation->status = neighborhood_advance(engine_of(operation->comm)->neighborhood,
                                                 operation->spin_polls, &done);
    } else {
        operation->status = executor_advance(engine_of(operation->comm)->executor, &done);
    }
    if (unlikely(done && operation->bounce))
        bounce_finish(operation->bounce);
    return done;
}

static __attribute__((noinline)) bool run_with_gpu(struct operation *operation)
{
    struct gpu_work *gpu = operation->gpu;
    bool done = false;

    if ((operation->status = command_queue_poll(gpu->queue)) != TUTTI_OK)
        return false;
    if (!gpu->stores_mirror && !run_path(operation))
        return false;
    gpu->stores_mirror = true;
    if (gpu->mirror &&
        ((operation->status = mirror_store(gpu->mirror, &done)) != TUTTI_OK || !done))
        return false;
    /* The layouts may still be on their way to a GPU that has not needed them. */
    return gpu->queue->proxy || command_queue_is_idle(gpu->queue);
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

/* Its last jobs may be in a hardware queue behind a stream that has joined it. Returns false. */
static bool await_gpu(struct operation *operation)
{
    if (failing_for(operation) > FINISH_GRACE)
        join_release(operation);
    return false;
}

static bool abandon(struct operation *operation)
{
    tutti_comm *comm = operation->comm;
    bool force = failing_for(operation) > DRAIN_TIME;

    if (operation->gpu) {
        windows_abort(comm->channel);
        if (!command_queue_drain(operation->gpu->queue))
            return await_gpu(operation);
        if (operation->gpu->stores_mirror)
            return true;
        if (operation->gpu->has_exchange &&
            !kernel_call_abandon(&operation->gpu->exchange.kernel, comm->channel,
                                 operation->gpu->queue))
            return await_gpu(operation);
    }
    if (operation->path == BY_NODE_COLL)
        return node_coll_abandon(&operation->coll) || (operation->coll.gpu && await_gpu(operation));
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

static inline bool end(struct operation *operation, tutti_status status)
{
    operation->status = status;
    operation->state = OPERATION_OVER;
    if (unlikely(operation->bounce != NULL)) {
        bounce_free(operation->bounce);
        operation->bounce = NULL;
    }
    if (unlikely(operation->watch.started != 0))
        watch_end(operation);
    if (unlikely(operation->then != NULL) && operation->then(operation)) {
        operation->state = OPERATION_NEW;
        if (operation->gpu)
            operation->gpu->stores_mirror = false;
        return false;
    }
    if (unlikely(operation->gpu != NULL))
        gpu_work_end(operation);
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

static bool is_by_kernel(const struct operation *operation)
{
    if (operation->path == BY_TRANSFER)
        return operation->transfer.by_kernel ||
               (operation->gpu && operation->gpu->queue->is_launched);
    return operation->path == BY_NODE_COLL && operation->coll.by_kernel;
}

static inline bool succeed(struct operation *operation)
{
    tutti_comm *comm = operation->comm;

    atomic_thread_fence(memory_order_acquire);
    /* A barrier reads nothing that a failing peer takes back, and a kernel finds that out itself.
     */
    if (unlikely(channel_failure(comm->channel) != TUTTI_OK) &&
        operation->description.call.collective != BARRIER && !is_by_kernel(operation) &&
        !channel_reads_hold(comm->channel))
        return end(operation, channel_failure(comm->channel));
    /* The replays of a graph may pass unseen, so no call that kernels have compared is signed. */
    if (unlikely(operation->gpu != NULL) && operation->path == BY_NODE_COLL &&
        operation->coll.by_kernel)
        comm->channel->signature = operation->earlier_signature;
    if (likely(operation->path != BY_TRANSFER)) {
        record_finish(comm->channel->own, operation->sequence);
        atomic_store_explicit(&comm->last_path, path_of(operation), memory_order_relaxed);
    }
    return end(operation, TUTTI_OK);
}

bool operation_advance(struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;

    if (unlikely(operation->gpu != NULL) && operation->state == OPERATION_NEW &&
        !gpu_work_is_ready(operation))
        return false;
    /* Read first, so that what a peer posted before it failed is seen by the attempt below. */
    tutti_status failure = channel_failure(channel);

    if (operation->state == OPERATION_NEW) {
        /* A kernel that has started may have finished before the failure. */
        if (unlikely(failure != TUTTI_OK) &&
            !(operation->gpu && operation->gpu->queue->is_launched &&
              operation->gpu->queue->has_started))
            return (!operation->gpu || command_queue_drain(operation->gpu->queue)) &&
                   end(operation, failure);
        operation->state = OPERATION_RUNNING;
        if (unlikely(operation_is_exchange(operation)))
            start_exchange(operation);
        else
            start_collective(operation);
    }
    if (likely(operation->state == OPERATION_RUNNING)) {
        if (likely(operation->status == TUTTI_OK) &&
            (unlikely(operation->gpu != NULL) ? run_with_gpu(operation) : run_path(operation)))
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
    if (unlikely(operation->gpu != NULL) && !command_queue_is_idle(operation->gpu->queue))
        return UINT64_MAX - operation->gpu->queue->first;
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
