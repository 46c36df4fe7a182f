#include "engine/stream/capture.h"

void capture_follow(struct device_queue *queue, device_node node)
{
    const device_node *nodes = NULL;
    size_t count = device_capture_get(queue, &nodes);

    while (count > 0 && nodes[count - 1] != node)
        count--;
    if (count == 0)
        device_capture_set(queue, &node, 1, true);
}

static device_node last_node(struct device_queue *queue)
{
    const device_node *nodes = NULL;

    return device_capture_get(queue, &nodes) > 0 ? nodes[0] : NULL;
}

/* The chain's entry for a capture, which becomes the first. */
static struct captured_chain *entry_for(struct chain *chain, uint64_t capture)
{
    struct captured_chain other = chain->captured[1];

    if (chain->captured[0].capture != capture) {
        chain->captured[1] = chain->captured[0];
        chain->captured[0] = other.capture == capture ? other : (struct captured_chain){0};
    }
    return &chain->captured[0];
}

/* Before the chain's first graph, the event must stand for its last call on a stream. */
static tutti_status open_serial(struct call_batch *batch, struct chain *chain)
{
    struct device_queue queue = {batch->device, NULL, TUTTI_OK};

    if (chain->serial && chain->serial_device != batch->device) {
        device_event_destroy(chain->serial);
        chain->serial = NULL;
    }
    chain->serial_device = batch->device;
    if (!chain->serial)
        queue.status = device_event_create(batch->device, &chain->serial);
    if (queue.status != TUTTI_OK || !chain_is_pending(chain))
        return queue.status;
    if (!batch->stream)
        queue.status = stream_take(batch->device, true, NULL, &batch->stream);
    queue.stream = batch->stream ? batch->stream->stream : NULL;
    status_await(&queue, chain->last.status, chain->last.value);
    device_record(&queue, chain->serial);
    return queue.status;
}

static void end_graph(void *context)
{
    atomic_store(&((struct stream_call *)context)->graph_has_ended, true);
}

static void begin_call(struct call_batch *batch, struct device_queue *queue,
                       struct stream_call *call)
{
    struct captured_chain *entry = entry_for(call->chain, batch->capture);

    if (!chain_has_graphs(call->chain) && queue->status == TUTTI_OK)
        queue->status = open_serial(batch, call->chain);
    atomic_fetch_add(&call->chain->captured_calls, 1);
    if (call->stream != queue->stream) {
        struct device_queue own = {call->facts.device, call->stream, queue->status};
        const device_node *nodes = NULL;

        for (size_t index = 0, count = device_capture_get(&own, &nodes); index < count; index++)
            capture_follow(queue, nodes[index]);
    }
    if (entry->capture == 0)
        device_wait(queue, call->chain->serial);
    else if (entry->tail && entry->joined != queue->stream)
        capture_follow(queue, entry->tail);
    entry->capture = batch->capture;
    device_capture_keep(queue, end_graph, call);
    if (queue->status != TUTTI_OK)
        end_graph(call);
}

void capture_begin(struct call_batch *batch, struct device_queue *queue,
                   struct capture_state *state)
{
    const device_node *nodes = NULL;

    state->count = device_capture_get(queue, &nodes);
    state->earlier = scratch_take(state->count * sizeof *nodes);
    if (!state->earlier)
        queue->status = TUTTI_ERR_NO_MEMORY;
    else if (state->count > 0)
        memcpy(state->earlier->data, nodes, state->count * sizeof *nodes);
    FOR_BATCH(call, batch) begin_call(batch, queue, call);
}

/* One node records the event, and moves behind each later call. So calls that follow one another on
 * a stream form one line, which CUDA runs fastest. */
void capture_end(struct call_batch *batch, struct device_queue *queue, struct capture_state *state)
{
    batch->node = last_node(queue);
    FOR_BATCH(call, batch)
    {
        struct captured_chain *entry = entry_for(call->chain, batch->capture);

        if (!entry->tail) {
            device_record(queue, call->chain->serial);
            entry->record = last_node(queue);
            device_capture_set(queue, &batch->node, 1, false);
        } else if (entry->tail != batch->node) {
            device_capture_move_edge(queue, entry->record, entry->tail, batch->node);
        }
        entry->tail = batch->node;
        entry->joined = call->joins ? call->stream : TUTTI_NO_STREAM;
    }
    if (!batch->first->joins && state->earlier)
        device_capture_set(queue, (const device_node *)state->earlier->data, state->count, false);
    scratch_give(state->earlier);
}
