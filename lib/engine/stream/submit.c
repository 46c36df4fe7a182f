/* Checks a call on a stream, chooses its kind of kernel, and hands it to the engine. */
#include "base/error.h"
#include "base/waiter.h"
#include "device/quiescence.h"
#include "engine/engine.h"
#include "engine/progress_thread.h"
#include "engine/stream/exit.h"
#include "engine/stream/replay.h"
#include "engine/work.h"
#include "ipc/gpu_maps.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

/* A chain's first few calls give its peers this long to open their windows, and then go by a proxy.
 * That is slower for the call, and in a graph for each of its replays. */
enum { CONNECT_CALLS = 3 };
#define CONNECT_TIME 0.02
#define LONGEST_CONNECT_TIME 0.25
#define CAPTURE_CONNECT_TIME 5.0
#define PROXY_BYTES_PER_SECOND 2e9

/* This many blocks keep the link to the host busy. Each adds some microseconds to every command. */
enum { PROXY_BLOCKS = 4 };
#define PROXY_BLOCK_BYTES (512 * KIB)

static tutti_status add_stream_call(struct operation *operation, tutti_stream stream,
                                    struct stream_facts facts)
{
    struct scratch *memory = scratch_take(sizeof(struct stream_call));

    if (!memory)
        return TUTTI_ERR_NO_MEMORY;
    operation->stream_call = (struct stream_call *)memory->data;
    *operation->stream_call = (struct stream_call){
        .stream = stream, .facts = facts, .operation = operation, .memory = memory};
    operation->is_captured = facts.capture != 0;
    return TUTTI_OK;
}

tutti_stream stream_call_choose(const tutti_comm *comm, tutti_stream stream, bool is_grouped)
{
    struct stream_facts facts;
    struct device_facts device;
    bool idle = false;

    if (stream_examine_for(comm, stream, &facts) != TUTTI_OK || facts.capture != 0 ||
        likely(!windows_cannot_meet(comm->channel) &&
               (is_grouped || device_prepare(facts.device, &device) != TUTTI_ERR_NO_MEMORY)))
        return stream;
    while (device_stream_poll(facts.device, stream, &idle) == TUTTI_OK && !idle)
        sched_yield();
    return idle ? TUTTI_NO_STREAM : stream;
}

tutti_status stream_examine_for(const tutti_comm *comm, tutti_stream stream,
                                struct stream_facts *facts)
{
    tutti_status status = device_stream_examine(stream, facts);

    if (status == TUTTI_OK && comm->gpu >= 0 && device_stream_is_default(stream) &&
        facts->capture == 0 && device_gpu(facts->device) != comm->gpu)
        facts->device = comm->gpu;
    return status;
}

tutti_status stream_call_create(struct operation *operation, tutti_stream stream)
{
    struct stream_facts facts;
    tutti_status status = stream_examine_for(operation->comm, stream, &facts);

    if (status != TUTTI_OK)
        return fail(status, "%s: %s", collective_name(operation->request.collective), error_text());
    return add_stream_call(operation, stream, facts);
}

static int device_of(const struct operation *operation)
{
    int device = call_device(&operation->description.call);

    return device == HOST ? operation->stream_call->facts.device : device;
}

/* CUDA takes the memory that another graph allocates for the host's, until that graph has run. */
static bool is_unmapped(const struct view *view)
{
    char byte;

    return view->device == HOST && view->bytes > 0 && !view->type &&
           process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){view->base, 1},
                            1, 0) < 0 &&
           errno == EFAULT;
}

tutti_status stream_call_check(const struct operation *operation)
{
    const struct call *call = &operation->description.call;
    const struct chain *chain = operation_chain(operation);
    int device = device_of(operation), output = call->output.whole.device, other = device;
    const char *problem = NULL;

    if (operation->is_captured && call->reducer && call->reducer->op == OP_USER)
        return fail(
            TUTTI_ERR_UNSUPPORTED,
            "%s on rank %d: a user's op runs on the host, so a CUDA graph cannot capture it",
            collective_name(call->collective), operation->comm->team.rank);
    if (operation->is_captured && ((!call->input.blocks && is_unmapped(&call->input.whole)) ||
                                   (!call->output.blocks && is_unmapped(&call->output.whole))))
        return fail(
            TUTTI_ERR_UNSUPPORTED,
            "%s on rank %d: a buffer has no memory yet; if another CUDA graph allocates it, "
            "launch that graph first",
            collective_name(call->collective), operation->comm->team.rank);
    if (output != HOST && (other = output) != device)
        problem = "on a stream, the buffers";
    else if (operation->is_captured && (other = operation->stream_call->facts.device) != device)
        problem = "in a CUDA graph, the buffers and the stream";
    else if (chain && chain_has_graphs(chain) && (other = chain->serial_device) != device)
        problem = "the buffers and the communicator's CUDA graphs";
    if (!problem)
        return TUTTI_OK;
    return fail(TUTTI_ERR_UNSUPPORTED,
                "%s on rank %d: %s cannot be on two GPUs (%d and %d), or in two contexts",
                collective_name(call->collective), operation->comm->team.rank, problem,
                device_gpu(device), device_gpu(other));
}

tutti_status stream_call_follow_graphs(struct operation *operation)
{
    const struct chain *chain = operation_chain(operation);

    if (likely(!chain || !chain_has_graphs(chain)))
        return TUTTI_OK;
    return add_stream_call(operation, TUTTI_NO_STREAM,
                           (struct stream_facts){.device = chain->serial_device});
}

/* ---- Connecting ---- */

static bool is_new(const struct operation *operation)
{
    return operation->stream_call && !atomic_load(&operation->submitted) && operation->described &&
           operation->status == TUTTI_OK;
}

/* Whether kernels could do some of the operation in this node. */
static bool uses_windows(const struct operation *operation, struct chain_id *id)
{
    const struct call *call = &operation->description.call;
    const tutti_comm *comm = operation->comm;

    return operation->gpu && gpu_work_chain_id(operation, id) && call->collective != BARRIER &&
           !call_is_empty(call) && !call->bounces && !collective_is(call->collective, NEIGHBORS) &&
           (comm->channel->size > 1 || comm->team.size == 1 || operation_is_exchange(operation)) &&
           kernel_can_run(comm->channel, call);
}

static bool could_be_direct(const struct operation *operation, struct chain_id *id)
{
    return uses_windows(operation, id) && operation->comm->world->settings.stream_direct &&
           operation->stream_call->stream != TUTTI_NO_STREAM &&
           (operation_is_exchange(operation) ||
            operation_runs_as_node_coll(operation->comm, &operation->description.call));
}

/* Returns how long it is worth waiting for the operation's windows. */
static double connect(struct operation *operation)
{
    const struct call *call = &operation->description.call;
    struct chain_id id;

    if (!uses_windows(operation, &id) ||
        windows_connect(operation->comm->channel, operation->gpu->queue->device, id) !=
            WINDOWS_PENDING ||
        !(operation->is_captured || could_be_direct(operation, &id)) ||
        operation->stream_call->chain->vain_waits[operation->is_captured] >=
            (operation->is_captured ? 1 : CONNECT_CALLS) ||
        channel_failure(operation->comm->channel) != TUTTI_OK)
        return 0;
    if (operation->is_captured)
        return fmin(CAPTURE_CONNECT_TIME, operation->comm->timeout);
    return fmin(CONNECT_TIME + (double)(call->input.whole.bytes + call->output.whole.bytes) /
                                   PROXY_BYTES_PER_SECOND,
                LONGEST_CONNECT_TIME);
}

static void open_call(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    struct device_facts facts;
    tutti_status status = device_prepare(device_of(operation), &facts);

    if (status == TUTTI_OK && !(call->chain = operation_make_chain(operation)))
        status = TUTTI_ERR_NO_MEMORY;
    if (status != TUTTI_OK)
        gpu_work_raise(operation, status, "could not be queued");
    else
        gpu_work_open(operation, device_of(operation));
}

/* All of them open their windows before any waits, since one thread may drive several ranks. */
void stream_group_open(struct stream_group *group, struct operation *const *operations, int count)
{
    struct waiter waiter = {.oversubscribed = true};
    const struct chain *first = NULL;
    double start = 0, limit = 0;

    for (int index = 0; index < count; index++) {
        if (!is_new(operations[index]))
            continue;
        open_call(operations[index]);
        first = first ? first : operations[index]->stream_call->chain;
        group->has_several_chains |= operations[index]->stream_call->chain != first;
    }
    do {
        limit = 0;
        for (int index = 0; index < count; index++)
            limit = is_new(operations[index]) ? fmax(limit, connect(operations[index])) : limit;
        if (likely(limit == 0))
            return;
        start = start == 0 ? now() : start;
        waiter_pause(&waiter, 0);
    } while (now() < start + limit);
    for (int index = 0; index < count; index++)
        if (is_new(operations[index]) && operations[index]->gpu)
            operations[index]->stream_call->chain->vain_waits[operations[index]->is_captured]++;
}

/* ---- Submitting ---- */

/* The program may have waited for its streams, which makes this the time for deferred actions. */
static void leave_quiescence(tutti_comm *comm)
{
    exit_prepare();
    gpu_maps_sweep(comm->channel->node_rank);
    if (unlikely(!quiescence_nothing_deferred())) {
        engine_progress(0);
        quiescence_run_deferred();
    }
    quiescence_leave();
}

static struct call_batch *batch_for(struct stream_group *group, const struct operation *operation)
{
    int device = operation->gpu->queue->device;
    uint64_t capture = operation->stream_call->facts.capture;
    struct call_batch **link = &group->batches;

    while (*link && ((*link)->device != device || (*link)->capture != capture))
        link = &(*link)->next;
    struct scratch *memory = *link ? NULL : scratch_take(sizeof(struct call_batch));
    if (!memory)
        return *link;
    *link = (struct call_batch *)memory->data;
    **link = (struct call_batch){
        .references = 1, .running = 1, .device = device, .capture = capture, .memory = memory};
    if (capture == 0)
        leave_quiescence(operation->comm);
    return *link;
}

/* Nodes that a setting or containers have made out of one machine do not see each other's GPUs. */
static bool takes_turns(const struct operation *operation)
{
    const struct channel *channel = operation->comm->channel;
    const struct device_facts *facts = &operation->gpu->queue->facts;
    int ranks = channel->node_rank->ranks_on_machine;
    struct chain_id id;

    return !facts->has_mps &&
           ((ranks > channel->node_rank->shm->node_ranks && ranks > facts->visible_gpus) ||
            (gpu_work_chain_id(operation, &id) && windows_take_turns(channel, id)));
}

static bool can_be_direct(const struct stream_group *group, const struct operation *operation,
                          struct chain_id *id)
{
    const struct chain *chain = operation->stream_call->chain;
    const struct channel *channel = operation->comm->channel;

    /* A call without a stream launches its kernel later, and a barrier between launches would hold
     * up the group's other chains. */
    return could_be_direct(operation, id) && windows_state(channel, *id) == WINDOWS_READY &&
           !(chain->follows_unordered && atomic_load(&chain->unordered) > 0) &&
           !(group->has_several_chains && windows_take_turns(channel, *id));
}

/* A group's messages to other nodes share one kernel for each communicator, however many. */
static struct proxy *find_shared_proxy(const struct call_batch *batch,
                                       const struct operation *operation)
{
    struct chain_id id;

    FOR_BATCH(other, batch)
    if (other->operation->comm == operation->comm && !gpu_work_chain_id(other->operation, &id))
        return other->proxy;
    return NULL;
}

static bool use_proxy(struct operation *operation, struct call_batch *batch)
{
    struct stream_call *call = operation->stream_call;
    const struct call *described = &operation->description.call;
    const struct node_rank *node_rank = operation->comm->channel->node_rank;
    size_t bytes = call_device(described) == HOST
                       ? 0
                       : max_size(described->input.whole.bytes, described->output.whole.bytes);
    size_t blocks = min_size(1 + bytes / PROXY_BLOCK_BYTES, PROXY_BLOCKS);
    struct chain_id id;

    if (!(call->status = status_take(batch->device)))
        return false;
    call->value = atomic_load(&call->status->finished) + 1;
    call->takes_turns = takes_turns(operation);
    call->shares_proxy =
        !gpu_work_chain_id(operation, &id) && (call->proxy = find_shared_proxy(batch, operation));
    if (!call->proxy) {
        if (!(call->proxy = proxy_create(batch->device)))
            return false;
        call->proxy->next = batch->proxies;
        call->proxy->shares_flag = node_rank->flag_fault;
        batch->proxies = call->proxy;
    }
    call->proxy->members++;
    atomic_fetch_add(&call->proxy->users, 1);
    operation->gpu->queue->proxy = call->proxy;
    call->kernel.blocks =
        (unsigned)(node_rank->proxy_blocks > 0
                       ? min_size((size_t)node_rank->proxy_blocks, PROXY_MAX_BLOCKS)
                       : blocks);
    call->kernel.phases = 1;
    call->kernel.command =
        (struct command){.kind = COMMAND_SERVE,
                         .options = ANNOUNCES_ITSELF | (node_rank->delay_fault ? DELAYS_BLOCKS : 0),
                         .value = call->value,
                         .status = call->status,
                         .ring = call->proxy->ring};
    return true;
}

static void use_direct(struct operation *operation, struct chain_id id)
{
    struct stream_call *call = operation->stream_call;
    struct command_queue *queue = operation->gpu->queue;

    kernel_call_describe(&call->kernel, operation->comm->channel, &operation->description.call, id,
                         NULL);
    call->kernel.command.options |= IS_ON_STREAM;
    queue->is_launched = true;
    call->status = queue->status;
    call->value = queue->value;
    call->takes_turns = call->kernel.command.options & IS_PHASED;
}

/* Graphs are ordered only after calls on streams. */
static void await_unordered(const struct chain *chain)
{
    struct waiter waiter = {.oversubscribed = true};

    while (atomic_load(&chain->unordered) > 0)
        waiter_pause(&waiter, 0);
}

/* The engine gets it before anything is queued, since queueing may itself wait for the kernel. */
bool stream_group_submit(struct stream_group *group, struct operation *operation)
{
    struct stream_call *call = operation->stream_call;
    struct chain_id id;

    if (!operation->gpu)
        return false;
    if (operation->is_captured)
        await_unordered(call->chain);
    struct call_batch *batch = batch_for(group, operation);
    if (batch && can_be_direct(group, operation, &id)) {
        use_direct(operation, id);
    } else if (!batch || !use_proxy(operation, batch)) {
        gpu_work_raise(operation, TUTTI_ERR_NO_MEMORY, "could not be queued");
        return false;
    }
    gpu_work_take_turn(operation);
    call->chain->follows_unordered = false;
    call->counted = call->value - 1;
    call->batch = batch;
    atomic_fetch_add(&batch->references, 1);
    atomic_fetch_add(&batch->running, 1);
    *(batch->first ? &batch->last->next_in_batch : &batch->first) = call;
    batch->last = call;
    if (call->stream == TUTTI_NO_STREAM)
        gpu_work_follow_default_stream(operation);
    if (operation->is_captured) {
        work_release(operation->work);
        operation->work = NULL;
        call->kernel.command.options =
            (call->kernel.command.options | IS_REPLAYED) & ~(uint32_t)IS_AWAITED;
        exit_prepare();
        quiescence_add_graphs(1);
        atomic_fetch_add(&captured_proxies, call->proxy != NULL);
        atomic_fetch_add(&engine_of(operation->comm)->captured_calls, 1);
    }
    engine_submit(operation);
    if (call->proxy && !operation->is_captured)
        progress_thread_poll_now();
    else
        progress_thread_wake();
    return true;
}
