/* How the GPU buffers of a call on a stream reach the host's algorithms: a small side whole,
 * through a shadow, and a large one piece by piece, by a ferry. For the calling thread. */
#include "base/error.h"
#include "device/quiescence.h"
#include "engine/stream/join.h"
#include "engine/stream/neighbours.h"
#include "engine/stream/order_state.h"
#include "engine/work.h"

enum { SEGMENT_PIECES = 4 };

/* Those that are being loaded, one for each GPU, each with a reference. */
static _Thread_local struct ferry *moored;

/* With few connections, such an operation's GPU work could hold up a ferry, or be held up by it. */
static bool may_cross_a_ferry(const struct operation *operation)
{
    if (!operation->order)
        return !operation->described || call_device(&operation->description.call) != HOST;
    return operation->request.collective < COLLECTIVE_COUNT &&
           operation->request.collective != BARRIER && operation->comm->team.nodes == 1;
}

/* That of its buffers, if they are known and the engine cannot be changing its call. */
static int gpu_of(const struct operation *operation)
{
    bool is_known = operation->described && !atomic_load(&operation->submitted);
    int device = is_known ? call_device(&operation->description.call) : HOST;

    return device == HOST ? operation->order->stream_device : device;
}

/* Where launches block, one GPU's ferry would have to end before the next could be queued. */
bool order_group_can_ferry(const tutti_work *work)
{
    bool crosses = atomic_load(&unordered_gpu_operations) > 0, spans_gpus = false;
    int gpu = HOST;

    for (int index = 0; index < work->count; index++) {
        if (!work->operations[index]->order)
            continue;
        spans_gpus |= gpu != HOST && gpu != gpu_of(work->operations[index]);
        gpu = gpu_of(work->operations[index]);
    }
    for (int index = 0; gpu != HOST && index < work->count; index++)
        crosses = crosses || may_cross_a_ferry(work->operations[index]);
    return gpu != HOST && !(crosses && device_has_few_connections()) &&
           !(spans_gpus && device_is_serial());
}

static struct ferry *moored_ferry(const struct operation *operation)
{
    const struct track *track = operation->order->track;
    struct ferry *ferry = moored;

    while (ferry && ferry->device != track->device)
        ferry = ferry->next;
    if (!ferry && (ferry = ferry_create(operation->comm, track))) {
        ferry->next = moored;
        moored = ferry;
    }
    return ferry;
}

/* TUTTI_ERR_UNSUPPORTED if the ferry has no room for the layouts. */
static tutti_status load(struct operation *operation, const bool sides[2])
{
    struct call *call = &operation->description.call;
    struct cargo *cargo = cargo_create(call, sides, operation->comm);
    struct ferry *ferry = cargo ? moored_ferry(operation) : NULL;

    if (!ferry || !ferry_load(ferry, cargo)) {
        cargo_destroy(cargo);
        return ferry ? TUTTI_ERR_UNSUPPORTED : TUTTI_ERR_NO_MEMORY;
    }
    cargo_stand_in(cargo, call, sides, operation->comm->team.size);
    operation->order->cargo = cargo;
    return TUTTI_OK;
}

static tutti_status divide(struct operation *operation, bool ferries_input, bool ferries_output,
                           enum shadow_place place)
{
    struct shadow *shadow = &operation->order->shadow;
    bool on_gpu[] = {shadow->original.input.whole.device != HOST,
                     shadow->original.output.whole.device != HOST};
    bool ferried[] = {on_gpu[0] && ferries_input, on_gpu[1] && ferries_output};

    shadow->sides[0] = on_gpu[0] && !ferried[0];
    shadow->sides[1] = on_gpu[1] && !ferried[1];
    tutti_status status = order_cast_shadow(operation, place);
    return status == TUTTI_OK && (ferried[0] || ferried[1]) ? load(operation, ferried) : status;
}

/* An input of one batch is packed whole, which takes no kernel. Ranks of one process that share a
 * GPU share its channels too, where their ferries could not run side by side. */
tutti_status order_take_host_path(struct operation *operation, bool alone)
{
    const struct call *call = &operation->order->shadow.original;
    const tutti_comm *comm = operation->comm;
    size_t piece = comm->channel->node_rank->unpack.blocks > 0 ? 0 : ferry_piece_bytes(comm);
    bool large_input = call->input.whole.bytes > BATCH_PIECES * piece;
    /* Nothing of a reduction's first segment is there before all of it is. */
    bool large_output = call->output.whole.bytes > (call->reducer ? SEGMENT_PIECES : 1) * piece;
    tutti_status status = TUTTI_ERR_UNSUPPORTED;

    if (call->in_place)
        large_input = large_output = large_input || large_output;
    if ((alone || operation->can_ferry) && !neighbours_share_a_gpu(comm)) {
        status = divide(operation, large_input, large_output, SHADOW_IN_POOL);
        if (status == TUTTI_ERR_NO_MEMORY)
            status = divide(operation, true, true, SHADOW_IN_POOL);
    }
    if (status == TUTTI_ERR_UNSUPPORTED)
        status = divide(operation, false, false, SHADOW_PINNED);
    if (alone && !operation->order->cargo) {
        ferry_release(moored);
        moored = NULL;
    }
    return status;
}

static struct ferry *cast_off(void)
{
    struct ferry *ferry = moored;

    moored = ferry->next;
    quiescence_commit();
    return ferry;
}

static bool is_aboard(const struct operation *operation, const struct ferry *ferry)
{
    return operation->order && operation->order->cargo && operation->order->cargo->ferry == ferry;
}

static void give_up(struct ferry *ferry, struct signal_batch *batch, tutti_status status,
                    struct operation *const *operations, int count)
{
    for (int index = 0; index < count; index++) {
        if (!is_aboard(operations[index], ferry))
            continue;
        order_raise_fault(operations[index], status);
        atomic_store(&operations[index]->order->incomplete, true);
    }
    ferry_give_up(ferry, batch);
}

void order_launch_ferry(struct operation *operation)
{
    struct signal_batch *batch = &operation->order->track->batch;
    struct ferry *ferry = cast_off();
    tutti_status status = ferry_launch(ferry, batch);

    if (status != TUTTI_OK)
        give_up(ferry, batch, status, &operation, 1);
    ferry_release(ferry);
}

/* The one stream that is to wait for all that is aboard anyway, or TUTTI_NO_STREAM. */
static tutti_stream common_stream(const struct ferry *ferry, const tutti_work *work)
{
    const struct order *first = NULL;

    for (int index = 0; index < work->count; index++) {
        const struct operation *operation = work->operations[index];

        if (!is_aboard(operation, ferry))
            continue;
        first = first ? first : operation->order;
        if (!operation->joins_stream || operation->order->stream_id != first->stream_id ||
            first->stream_device != ferry->device)
            return TUTTI_NO_STREAM;
    }
    return first ? first->stream : TUTTI_NO_STREAM;
}

void order_launch_ferries(const tutti_work *work, bool has_handle)
{
    while (moored) {
        struct ferry *ferry = cast_off();
        tutti_status status = track_take_loose(ferry->device, &ferry->track);
        struct signal_batch *batch = status == TUTTI_OK ? &ferry->track->batch : NULL;

        if (batch) {
            device_queue_borrow(batch->queue,
                                has_handle ? TUTTI_NO_STREAM : common_stream(ferry, work));
            status = ferry_launch(ferry, batch);
        }
        if (status != TUTTI_OK)
            give_up(ferry, batch, status, work->operations, work->count);
        if (batch)
            device_queue_borrow(batch->queue, TUTTI_NO_STREAM);
        ferry_release(ferry);
    }
}
