#include "engine/engine.h"

#include "base/progress.h"
#include "base/stack.h"
#include "comm/failure.h"
#include "comm/status_query.h"
#include "device/quiescence.h"
#include "engine/operation.h"
#include "engine/progress_thread.h"
#include "engine/start.h"
#include "engine/stream/exit.h"
#include "engine/stream/replay.h"
#include "engine/work.h"
#include "ipc/gpu_maps.h"

#include <stdlib.h>

/* Sweeps that an unexpected message survives. It may be for a call that can still finish, or for a
 * status query that is under way. */
enum { STALE_SWEEPS = 3, ANSWER_STALE_SWEEPS = 10 };

/* From this size on, waking a thread costs little beside the call. */
#define BULK_BYTES (512 * KIB)

/* How often the deadlines of calls that wait for their turn are looked at. There may be thousands.
 */
#define QUEUE_WATCH_INTERVAL 5e-3

atomic_int engine_load;

static _Thread_local bool took_bulk;
static void (*_Atomic launcher_progress)(void);

/* How many other communicators a thread advances each time that it looks at the one that it needs.
 * With all of them, calls on n communicators would take n * n steps. */
enum { OTHERS_AT_ONCE = 16 };

/* It guards the run queue, and each communicator's `submitted`, `active` and `driven`. The queue
 * holds the active communicators that no thread is driving. The thread that has set `driven` owns
 * the communicator's other lists. */
static spinlock lock;
static struct {
    struct engine_comm *first, *last;
} run_queue;
/* The active communicators by slot, for staging hints. Two may displace each other, which only
 * loses a hint. */
static struct engine_comm **active_at(const struct node_rank *node_rank, int slot)
{
    static struct engine_comm *active[SLOT_LIMIT];

    return &active[(slot + node_rank->index * (SLOT_LIMIT / 3)) % SLOT_LIMIT];
}

static void enqueue(struct engine_comm *comm)
{
    comm->next_active = NULL;
    comm->previous_active = run_queue.last;
    *(run_queue.last ? &run_queue.last->next_active : &run_queue.first) = comm;
    run_queue.last = comm;
}

static void dequeue(struct engine_comm *comm)
{
    struct engine_comm *previous = comm->previous_active, *next = comm->next_active;

    *(previous ? &previous->next_active : &run_queue.first) = next;
    *(next ? &next->previous_active : &run_queue.last) = previous;
}

static void append(struct operation_list *list, struct operation *operation)
{
    operation->next = NULL;
    *(list->first ? &list->last->next : &list->first) = operation;
    list->last = operation;
}

static bool is_bulk(const struct call *call)
{
    return max_size(call->input.whole.bytes, call->output.whole.bytes) >= BULK_BYTES &&
           call_device(call) == HOST;
}

bool engine_took_bulk(void)
{
    bool took = took_bulk;

    took_bulk = false;
    return took;
}

void engine_submit(struct operation *operation)
{
    struct engine_comm *comm = engine_of(operation->comm);

    took_bulk |= comm->base.world->has_spare_cores && is_bulk(&operation->description.call);
    if (!operation_is_exchange(operation) && !operation->is_captured)
        atomic_fetch_add(&comm->queued, 1);
    spin_lock(&lock);
    append(&comm->submitted, operation);
    if (!comm->active) {
        comm_retain(&comm->base);
        comm->active = true;
        *active_at(comm->base.channel->node_rank, comm->base.channel->slot_index) = comm;
        enqueue(comm);
        atomic_fetch_add(&engine_load, 1);
    }
    spin_unlock(&lock);
}

struct gpu_step {
    struct operation *operation;
    bool is_over;
};

static void take_gpu_step(void *argument)
{
    struct gpu_step *step = argument;

    step->is_over =
        (step->operation->stream_call ? stream_call_advance : operation_advance)(step->operation);
}

static bool is_direct(const struct operation *operation)
{
    return operation->stream_call && !operation->stream_call->proxy;
}

static bool advance(struct operation *operation)
{
    struct gpu_step step = {operation, false};

    if (likely(!operation->gpu))
        return operation_advance(operation);
    stack_call(take_gpu_step, &step);
    return step.is_over;
}

/* Advances the operations of a list, or with `in_turn` only up to the first that has to wait. */
static bool drive_list(struct engine_comm *comm, struct operation_list *list, bool in_turn,
                       double time)
{
    struct operation *previous = NULL, *next = NULL;
    bool active = false,
         watches_queue = in_turn && time > comm->queue_watched + QUEUE_WATCH_INTERVAL;

    if (watches_queue)
        comm->queue_watched = time;
    for (struct operation *operation = list->first; operation; operation = next) {
        bool has_turn = !in_turn || !previous;
        uint64_t activity = operation_activity(operation);

        next = operation->next;
        if (!has_turn && !watches_queue)
            break;
        if (has_turn && advance(operation)) {
            *(previous ? &previous->next : &list->first) = next;
            if (!next)
                list->last = previous;
            if (in_turn)
                atomic_fetch_sub(&comm->queued, 1);
            /* A direct kernel needs no help, so it keeps no thread awake. */
            active |= !is_direct(operation);
            if (operation->stream_call)
                append(&comm->draining, operation);
            else
                work_complete(operation);
            continue;
        }
        active |= has_turn && !is_direct(operation) && operation_activity(operation) != activity;
        if (time != 0)
            watch_operation(operation, time);
        previous = operation;
    }
    return active;
}

static void drain(struct engine_comm *comm, double time)
{
    struct operation *operation = comm->draining.first;

    comm->draining.first = NULL;
    for (struct operation *next = NULL; operation; operation = next) {
        next = operation->next;
        if (stream_call_drain(operation))
            continue;
        if (time != 0)
            gpu_work_watch(operation, time);
        append(&comm->draining, operation);
    }
}

/* A replay goes after the calls that its stream has passed, and ahead of those that wait for it. */
static void insert_replay(struct engine_comm *comm, struct operation *replay)
{
    struct operation **link = &comm->collectives.first;

    replay_begin(replay);
    if (operation_is_exchange(replay)) {
        append(&comm->others, replay);
        return;
    }
    while (*link && (!(*link)->stream_call || (*link)->state != OPERATION_NEW ||
                     stream_call_has_started(*link)))
        link = &(*link)->next;
    if (!(replay->next = *link))
        comm->collectives.last = replay;
    *link = replay;
    atomic_fetch_add(&comm->queued, 1);
}

static bool has_submitted(struct engine_comm *comm)
{
    spin_lock(&lock);
    bool any = comm->submitted.first;
    spin_unlock(&lock);
    return any;
}

/* A call that was submitted meanwhile may precede a replay, which then waits for the next look. */
static bool follow_graphs(struct engine_comm *comm)
{
    bool active = false;

    for (struct operation **link = &comm->captured, *operation = NULL; (operation = *link);) {
        if (replay_retire(operation)) {
            *link = operation->stream_call->next_captured;
            operation_release(operation);
            continue;
        }
        if (replay_is_running(operation) && !has_submitted(comm)) {
            insert_replay(comm, operation);
            active |= !is_direct(operation);
        }
        link = &operation->stream_call->next_captured;
    }
    replay_count_collectives(comm);
    return active;
}

static void add_captured(struct engine_comm *comm, struct operation *operation)
{
    struct operation **link = &comm->captured;

    while (*link)
        link = &(*link)->stream_call->next_captured;
    *link = operation;
}

static void abort_for_exit(struct operation_list list)
{
    if (likely(!atomic_load_explicit(&exit_aborts_streams, memory_order_relaxed)))
        return;
    for (struct operation *operation = list.first; operation;
         operation = operation == list.last ? NULL : operation->next)
        exit_abort_if_awaited(operation);
}

static bool drive(struct engine_comm *comm, struct operation *submitted, double time)
{
    for (struct operation *next = NULL; submitted; submitted = next) {
        next = submitted->next;
        if (unlikely(submitted->is_captured))
            add_captured(comm, submitted);
        else
            append(operation_is_exchange(submitted) ? &comm->others : &comm->collectives,
                   submitted);
    }
    bool active = unlikely(comm->captured != NULL) && follow_graphs(comm);

    abort_for_exit(comm->collectives);
    abort_for_exit(comm->others);
    active |= drive_list(comm, &comm->collectives, true, time);
    active |= drive_list(comm, &comm->others, false, time);
    drain(comm, time);
    return active;
}

/* Advances `comm`, if there is one and no other thread has it. The caller holds the lock, which
 * this releases. */
static bool unlock_and_run(struct engine_comm *comm, double time)
{
    if (!comm || !comm->active || comm->driven) {
        spin_unlock(&lock);
        return false;
    }
    struct operation *submitted = comm->submitted.first;
    comm->submitted.first = NULL;
    comm->driven = true;
    dequeue(comm);
    spin_unlock(&lock);

    bool active = drive(comm, submitted, time);

    spin_lock(&lock);
    bool idle = !comm->submitted.first && !comm->collectives.first && !comm->others.first &&
                !comm->draining.first && !comm->captured;
    comm->driven = false;
    comm->active = !idle;
    if (idle) {
        *active_at(comm->base.channel->node_rank, comm->base.channel->slot_index) = NULL;
        atomic_fetch_sub(&engine_load, 1);
    } else {
        enqueue(comm);
    }
    spin_unlock(&lock);
    if (idle)
        comm_release(&comm->base);
    return active;
}

/* Advances the communicators that hold a staging buffer somewhere in the node. Others that need one
 * cannot finish before them. */
static bool run_hinted(double time)
{
    bool active = false;

    spin_lock(&lock);
    for (int hint = 0; hint < STAGING_HINTS && run_queue.first; hint++) {
        const struct node_rank *own = run_queue.first->base.channel->node_rank;
        int slot = atomic_load_explicit(&own->control->staging_hints[hint], memory_order_relaxed);

        if (slot > 0 && *active_at(own, slot - 1)) {
            active |= unlock_and_run(*active_at(own, slot - 1), time);
            spin_lock(&lock);
        }
    }
    spin_unlock(&lock);
    return active;
}

bool engine_run(tutti_comm *needed, double time)
{
    int count = atomic_load_explicit(&engine_load, memory_order_relaxed);
    bool active = false, has_many = count > OTHERS_AT_ONCE;

    if (needed && has_many) {
        spin_lock(&lock);
        active = unlock_and_run(engine_of(needed), time);
        count = OTHERS_AT_ONCE;
    }
    for (int done = 0; done < count; done++) {
        if (has_many && done % OTHERS_AT_ONCE == 0)
            active |= run_hinted(time);
        spin_lock(&lock);
        active |= unlock_and_run(run_queue.first, time);
    }
    return active;
}

bool engine_is_busy(tutti_comm *comm)
{
    const struct engine_comm *own = engine_of(comm);

    spin_lock(&lock);
    bool busy = own->driven || own->submitted.first || own->collectives.first || own->others.first;
    for (const struct operation *operation = busy ? NULL : own->draining.first; operation;
         operation = operation->next)
        busy |= !operation->stream_call->is_reported;
    spin_unlock(&lock);
    return busy;
}

bool engine_serve(void)
{
    bool active = p2p_progress();

    for (struct unexpected_message *unexpected = NULL; (unexpected = p2p_take_request());
         active = true) {
        const struct p2p_key *key = &unexpected->envelope.key;
        tutti_comm *comm = comm_find(&key->comm, key->to);

        if (key->kind == P2P_QUERY)
            status_query_answer(comm, unexpected);
        else if (comm)
            failure_receive(comm, unexpected);
        p2p_discard(unexpected);
        if (comm)
            comm_release(comm);
    }
    return active;
}

static bool is_stale(struct unexpected_message *unexpected, const void *context)
{
    const struct p2p_key *key = &unexpected->envelope.key;
    bool failed = false;

    (void)context;
    if (key->kind == P2P_STATUS)
        return ++unexpected->stale_sweeps > ANSWER_STALE_SWEEPS;
    if (!comm_exists(&key->comm, key->to, &failed))
        return true;
    return failed && key->kind != P2P_SHRINK && ++unexpected->stale_sweeps >= STALE_SWEEPS;
}

void engine_tidy(void)
{
    p2p_sweep(is_stale, NULL);
    quiescence_run_deferred();
    gpu_maps_answer_peers();
}

static void destroy_event(void *event)
{
    device_event_destroy(event);
}

static void destroy_serial(const struct chain *chain)
{
    if (chain->serial)
        quiescence_defer(destroy_event, chain->serial);
}

static void destroy_comm(tutti_comm *comm)
{
    struct chain *_Atomic *chains = atomic_load(&engine_of(comm)->message_chains);

    for (int index = 0; chains && index < 2 * comm->team.size; index++) {
        if (chains[index])
            destroy_serial(chains[index]);
        free(chains[index]);
    }
    free(chains);
    destroy_serial(&engine_of(comm)->chain);
    executor_destroy(engine_of(comm)->executor);
    neighborhood_destroy(engine_of(comm)->neighborhood);
    free(engine_of(comm)->exchanges);
}

tutti_comm *engine_allocate_comm(double timeout, const char *name)
{
    return comm_allocate(sizeof(struct engine_comm), destroy_comm, timeout, name);
}

void engine_set_launcher(void (*advance_launcher)(void))
{
    atomic_store(&launcher_progress, advance_launcher);
}

bool engine_has_launcher(void)
{
    return atomic_load(&launcher_progress) != NULL;
}

static void serve_with_launcher(void)
{
    void (*advance_launcher)(void) = atomic_load(&launcher_progress);

    if (advance_launcher)
        advance_launcher();
    engine_serve();
}

__attribute__((constructor)) static void register_callbacks(void)
{
    progress = (struct progress_callbacks){.advance = engine_progress_for,
                                           .serve = serve_with_launcher,
                                           .start_thread = progress_thread_start,
                                           .wake_thread = progress_thread_wake,
                                           .group_is_open = group_is_open};
}
