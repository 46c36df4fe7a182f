/* Queues the kernels of a batch of calls, on a stream or in a graph.
 *
 * Nothing is queued behind a kernel on a stream of Tutti's, as a job that waits there would hold up
 * a hardware queue. Whatever has to follow the kernel waits for its flag in pinned memory instead.
 * The calls of one chain run in order. Those of several chains share one launch, in which each
 * chain has its own blocks, so no order of a group's calls can deadlock. */
#include "device/event_pool.h"
#include "engine/stream/capture.h"
#include "engine/stream/join.h"
#include "engine/stream/shared_gpu.h"

/* A message whose predecessor has not finished waits in its kernel, with few blocks. Once this many
 * of Tutti's streams are in use, it waits behind its predecessor instead. */
enum { WAITING_BLOCKS = 4, MOST_STREAMS = 8 };

static void run_after(struct stream_call *call, const struct command_status *status, uint32_t value)
{
    call->kernel.command.after = &status->finished;
    call->kernel.command.after_distance = value - call->value;
}

/* Links the calls of each chain, and returns how many such parts there are. */
static unsigned form_parts(struct call_batch *batch)
{
    unsigned parts = 0;

    FOR_BATCH(call, batch)
    {
        struct stream_call *earlier = call->chain->last.unlaunched;
        struct chain_id id;

        if (call->shares_proxy)
            continue;
        if (gpu_work_chain_id(call->operation, &id))
            call->chain->last.unlaunched = call;
        call->starts_part = !earlier;
        parts += !earlier;
        if (earlier)
            earlier->next_in_part = call;
    }
    FOR_BATCH(call, batch) call->chain->last.unlaunched = NULL;
    return parts;
}

/* ---- The launches ---- */

static size_t wanted_blocks(const struct call_batch *batch, const struct stream_call *call)
{
    size_t blocks = call->kernel.blocks;

    FOR_BATCH(other, batch)
    if (call->proxy && other->proxy == call->proxy)
        blocks = max_size(blocks, other->kernel.blocks);
    return blocks;
}

static device_flag *take_doorbell(struct call_batch *batch, struct device_queue *queue)
{
    if (!batch->doorbells) {
        FOR_BATCH(call, batch) batch->doorbell_count++;
        batch->doorbells = pinned_take(batch->device, batch->doorbell_count * sizeof(device_flag));
        for (size_t index = 0; batch->doorbells && index < batch->doorbell_count; index++)
            atomic_init(&batch->doorbells[index], 0);
    }
    if (!batch->doorbells)
        queue->status = TUTTI_ERR_NO_MEMORY;
    return batch->doorbells;
}

/* The stream itself says that it has reached the call. */
static void announce(struct device_queue *queue, struct stream_call *call)
{
    call->kernel.command.options &= ~(uint32_t)ANNOUNCES_ITSELF;
    device_signal(queue, &(struct device_signal){&call->proxy->ring->entered, 1, false}, 1);
}

static void launch_at_doorbell(struct device_queue *queue, struct launch *launch, unsigned blocks,
                               device_flag *doorbell)
{
    launch->pauses = true;
    device_signal(queue, &(struct device_signal){doorbell, DOORBELL_FIRST, true}, 1);
    device_launch(queue, launch, blocks);
    launch->pauses = false;
    device_signal(queue, &(struct device_signal){doorbell, DOORBELL_LAST, true}, 1);
    device_launch(queue, launch, blocks);
    device_signal(queue, &(struct device_signal){doorbell, 0, false}, 1);
}

static void launch_phases(struct device_queue *queue, struct stream_call *call)
{
    struct device_signal barrier[MOST_BARRIER_SIGNALS];
    size_t count = windows_barrier(call->operation->comm->channel, call->kernel.chain, barrier);

    for (unsigned phase = 0; phase < call->kernel.phases; phase++) {
        kernel_call_set_phase(&call->kernel, phase);
        device_signal(queue, barrier, phase > 0 ? count : 0);
        device_launch(queue, &(struct launch){.command = call->kernel.command},
                      call->kernel.blocks);
    }
}

static void launch_one_part(struct call_batch *batch, struct device_queue *queue)
{
    size_t index = 0;

    for (struct stream_call *call = batch->first; call; call = call->next_in_part) {
        unsigned blocks = call->proxy ? (unsigned)wanted_blocks(batch, call) : call->kernel.blocks;
        device_flag *doorbells =
            call->proxy && call->takes_turns ? take_doorbell(batch, queue) : NULL;

        if (call->proxy)
            proxy_launch(call->proxy, blocks, doorbells ? doorbells + index++ : NULL);
        if (call->proxy && doorbells) {
            announce(queue, call);
            launch_at_doorbell(queue, &(struct launch){.command = call->kernel.command}, blocks,
                               call->proxy->doorbell);
        } else if (call->takes_turns && !call->proxy) {
            launch_phases(queue, call);
        } else {
            device_launch(queue, &(struct launch){.command = call->kernel.command}, blocks);
        }
    }
}

/* The blocks of a part with several calls must all be resident, so such a part takes fewer. */
static unsigned part_blocks(const struct call_batch *batch, const struct stream_call *first)
{
    const struct node_rank *node_rank = first->operation->comm->channel->node_rank;
    size_t parts = 0, blocks = 0;

    FOR_BATCH(call, batch)
    parts += call->starts_part && call->operation->comm->channel->node_rank == node_rank;
    size_t share =
        windows_block_budget(node_rank, &first->operation->gpu->queue->facts) / max_size(parts, 1);
    for (const struct stream_call *call = first; call; call = call->next_in_part)
        blocks = max_size(blocks, wanted_blocks(batch, call));
    for (const struct stream_call *call = first; call; call = call->next_in_part)
        share = call->proxy ? min_size(share, PROXY_MAX_BLOCKS) : share;
    return (unsigned)max_size(min_size(blocks, first->next_in_part ? share / 2 : share), 1);
}

static void launch_parts(struct call_batch *batch, struct device_queue *queue, unsigned part_count)
{
    size_t calls = 0;
    bool takes_turns = true;
    unsigned blocks = 0;

    FOR_BATCH(call, batch)
    {
        calls += !call->shares_proxy;
        takes_turns &= call->takes_turns;
    }
    batch->pinned_bytes = calls * sizeof(struct command) + part_count * sizeof(struct launch_part);
    if (!(batch->pinned = pinned_take(batch->device, batch->pinned_bytes)) ||
        (takes_turns && !take_doorbell(batch, queue))) {
        queue->status = TUTTI_ERR_NO_MEMORY;
        return;
    }
    struct command *next = (struct command *)batch->pinned;
    struct launch_part *parts = (struct launch_part *)(next + calls), *part = parts;
    FOR_BATCH(first, batch)
    {
        if (!first->starts_part)
            continue;
        *part = (struct launch_part){blocks, part_blocks(batch, first), 0, next};
        for (struct stream_call *call = first; call; call = call->next_in_part, part->count++) {
            if (call->next_in_part) {
                call->kernel.command.options |= IS_AWAITED;
                run_after(call->next_in_part, call->status, call->value);
            }
            if (call->proxy)
                proxy_launch(call->proxy, part->blocks, batch->doorbells);
            if (takes_turns && call == first && call->proxy)
                announce(queue, first);
            call->kernel.command.team.first_staging = 0;
            *next++ = call->kernel.command;
        }
        blocks += part++->blocks;
    }
    struct launch launch = {.parts = parts, .part_count = part_count};
    if (takes_turns)
        launch_at_doorbell(queue, &launch, blocks, batch->doorbells);
    else
        device_launch(queue, &launch, blocks);
}

static void launch_all(struct call_batch *batch, struct device_queue *queue, unsigned parts)
{
    FOR_BATCH(call, batch) gpu_work_upload(call->operation, queue);
    if (likely(parts == 1))
        launch_one_part(batch, queue);
    else
        launch_parts(batch, queue, parts);
}

/* ---- On a stream ---- */

static bool runs_inline(const struct call_batch *batch)
{
    const struct stream_call *first = batch->first;

    FOR_BATCH(call, batch)
    if (!call->joins || call->stream != first->stream || call->stream == TUTTI_NO_STREAM ||
        call->facts.device != batch->device ||
        shared_gpu_shares_stream(call->operation->comm, call->stream))
        return false;
    return true;
}

/* Puts the batch on a stream of Tutti's, behind what is queued on those of its calls. */
static void enter_own_stream(struct call_batch *batch, struct device_queue *queue, unsigned parts)
{
    const struct chain *chain = batch->first->chain;
    bool follows = parts == 1 && chain_is_pending(chain) &&
                   (!operation_is_exchange(batch->first->operation) ||
                    streams_in_use(batch->device) >= MOST_STREAMS);
    tutti_stream last = TUTTI_NO_STREAM;

    queue->status =
        stream_take(batch->device, true, follows ? chain->last.stream : NULL, &batch->stream);
    queue->stream = batch->stream ? batch->stream->stream : NULL;
    FOR_BATCH(call, batch)
    {
        struct pooled_event *event = NULL;

        if (call->stream == last || call->stream == TUTTI_NO_STREAM || queue->status != TUTTI_OK)
            continue;
        queue->status = event_mark(call->facts.device, last = call->stream, &event);
        device_wait(queue, event ? event->event : NULL);
        event_give(event);
    }
}

/* The engine keeps the order of calls that go by a proxy. */
static void follow_chain(struct stream_call *call, struct device_queue *queue, uint64_t stream_id,
                         unsigned parts)
{
    const struct chain *chain = call->chain;

    if (call->proxy || chain->last.stream_id == stream_id || !chain_is_pending(chain))
        return;
    if (parts == 1 && (call->takes_turns || !operation_is_exchange(call->operation))) {
        status_await(queue, chain->last.status, chain->last.value);
        return;
    }
    run_after(call, chain->last.status, chain->last.value);
    call->kernel.blocks = (unsigned)min_size(call->kernel.blocks, WAITING_BLOCKS);
}

static void launch_on_stream(struct call_batch *batch, struct device_queue *queue, unsigned parts,
                             bool is_last)
{
    if (!is_last || !runs_inline(batch))
        enter_own_stream(batch, queue, parts);
    uint64_t stream_id =
        batch->stream ? ~(uint64_t)(uintptr_t)batch->stream : batch->first->facts.id;

    FOR_BATCH(call, batch)
    {
        if (call->starts_part)
            follow_chain(call, queue, stream_id, parts);
        if (call->has_handle)
            call->kernel.command.options |= HAS_HANDLE;
        if (chain_has_graphs(call->chain))
            device_wait(queue, call->chain->serial);
    }
    launch_all(batch, queue, parts);
    FOR_BATCH(call, batch)
    {
        if (chain_has_graphs(call->chain))
            device_record(queue, call->chain->serial);
        call->chain->last.status = call->status;
        call->chain->last.value = call->value;
        call->chain->last.stream_id = stream_id;
        call->chain->last.stream = batch->stream;
        shared_gpu_announce(call->operation);
    }
}

static void launch_batch(struct call_batch *batch, bool is_last)
{
    struct device_queue queue = {batch->device, batch->first->stream, TUTTI_OK};
    unsigned parts = form_parts(batch);
    struct capture_state capture;

    if (likely(batch->capture == 0)) {
        join_await_unordered();
        launch_on_stream(batch, &queue, parts, is_last);
    } else {
        capture_begin(batch, &queue, &capture);
        launch_all(batch, &queue, parts);
        capture_end(batch, &queue, &capture);
    }
    batch->launch_stream = queue.stream;
    if (likely(queue.status == TUTTI_OK))
        return;
    FOR_BATCH(call, batch)
    {
        gpu_work_raise(call->operation, queue.status, "could not be queued");
        atomic_store(&batch->is_refused, true);
    }
}

void stream_group_launch(struct stream_group *group, bool is_last)
{
    for (struct call_batch *batch = group->batches, *next = NULL; batch; batch = next) {
        next = batch->next;
        if (batch->first)
            launch_batch(batch, is_last);
        atomic_store(&batch->is_launched, true);
        batch_end_call(batch);
        batch_release(batch);
    }
    group->batches = NULL;
}

/* In a capture, no stream follows a call that is not joined yet. An allocator that heard of the
 * call's own stream would reuse the buffers there, so it hears of one of Tutti's. */
static tutti_stream other_stream(const struct call_batch *batch)
{
    struct pooled_stream *own = NULL;
    tutti_stream stream =
        stream_take(batch->device, true, NULL, &own) == TUTTI_OK ? own->stream : NULL;

    stream_give(own);
    return stream;
}

void stream_call_close(struct operation *operation)
{
    struct stream_call *call = operation->stream_call;

    if (!call->batch || call->stream == TUTTI_NO_STREAM)
        return;
    if (!operation->is_captured)
        shared_gpu_await(operation, call->joins ? call->stream : TUTTI_NO_STREAM);
    if (call->joins && (call->batch->launch_stream != call->stream || operation->is_captured)) {
        tutti_status status = stream_call_join(operation, call->stream, &call->facts);

        if (status != TUTTI_OK)
            gpu_work_raise(operation, status, "could not be queued");
    }
    device_classify_for(operation->is_captured ? call->stream : TUTTI_NO_STREAM);
    holds_call_stream_hook(&operation->description.call, operation->comm->team.size,
                           operation->is_captured && !call->joins ? other_stream(call->batch)
                                                                  : call->batch->launch_stream);
    device_classify_for(TUTTI_NO_STREAM);
}
