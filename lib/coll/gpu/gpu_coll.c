/* The ranks first meet on the host, in one round. Each says whether its kernel can run the call, so
 * they agree on the kinds of memory, and no kernel then waits long. If some rank cannot, each runs
 * the host's collective on a mirror of its call.
 *
 * A call on a stream has launched its kernel already. Its rank only tells the others, in case some
 * wait for that, and does not wait for them itself. */
#include "coll/gpu/gpu_coll.h"

#include "base/error.h"

/* Where ranks take turns on a GPU, copy engines and the host beat the switches up to this size. */
#define SMALL_WITH_TURNS (2 * MIB)

_Static_assert(sizeof(struct gpu_request) <= CELL_PAYLOAD, "a request must fit a cell");

static const struct chain_id collectives = {CHAIN_COLLECTIVES, 0};

/* ---- On a mirror ---- */

static bool store_mirror(struct node_coll *coll)
{
    bool done = false;

    if (!node_coll_check(coll, mirror_store(coll->gpu->mirror, &done)) || !done)
        return false;
    gpu_coll_release(coll);
    return true;
}

static bool run_on_host(struct node_coll *coll)
{
    struct node_coll *on_host = &coll->gpu->on_host;
    bool done = node_coll_advance(on_host);

    coll->status = on_host->status;
    coll->gpu->runs_on_host = !done;
    return done && node_coll_enter(coll, store_mirror);
}

static bool load_mirror(struct node_coll *coll)
{
    struct gpu_coll *gpu = coll->gpu;
    bool done = false;

    if (!node_coll_check(coll, mirror_load(gpu->mirror, &done)) || !done)
        return false;
    node_coll_start(&gpu->on_host, coll->channel, &gpu->mirror->call);
    gpu->on_host.first_posted = coll->first_posted;
    gpu->on_host.spin_polls = coll->spin_polls;
    gpu->runs_on_host = true;
    return node_coll_enter(coll, run_on_host);
}

static bool use_mirror(struct node_coll *coll)
{
    coll->path = "shm-staged";
    if (!(coll->gpu->mirror = mirror_create(coll->call)))
        return node_coll_check(coll, TUTTI_ERR_NO_MEMORY);
    return node_coll_enter(coll, load_mirror);
}

/* ---- By the kernel ---- */

static bool finish_kernel(struct node_coll *coll)
{
    const struct view *output = &coll->call->output.whole;

    if (coll->gpu->result)
        view_write(output, 0, output->bytes, coll->gpu->result);
    count_bytes(
        &coll->channel->cuda_bytes,
        max_size(output->bytes, coll->call->form & TO_PARTIAL ? coll->call->input.whole.bytes : 0));
    coll->by_kernel = true;
    return node_coll_finish(coll, coll->rounds);
}

static bool run_kernel(struct node_coll *coll)
{
    bool done = false;

    return node_coll_check(coll, kernel_call_advance(&coll->gpu->kernel, coll->channel,
                                                     coll->call->queue, &done)) &&
           done && finish_kernel(coll);
}

bool gpu_coll_use_windows(struct node_coll *coll)
{
    const struct call *call = coll->call;
    struct view result = host_view(coll->gpu->result, 0);

    if (result.base)
        result.bytes =
            call->output.whole.bytes / call->reducer->partial_bytes * call->reducer->element_bytes;
    coll->path = "gpu-window";
    kernel_call_describe(&coll->gpu->kernel, coll->channel, call, collectives,
                         call->form & TO_PARTIAL ? &result : NULL);
    return node_coll_enter(coll, run_kernel);
}

static bool choose_kernel(struct node_coll *coll)
{
    const struct channel *channel = coll->channel;
    bool all_mappable = true;

    for (int rank = 0; rank < channel->size; rank++)
        all_mappable = all_mappable && channel->peers[rank].kind != RENDEZVOUS_LAUNCHED &&
                       ((const struct gpu_request *)channel->messages[rank])->is_mappable;
    return node_coll_enter(coll, all_mappable ? mapped_start : gpu_coll_use_windows);
}

static bool connect_windows(struct node_coll *coll)
{
    enum windows_state state =
        windows_connect(coll->channel, coll->call->queue->device, collectives);

    return state != WINDOWS_PENDING &&
           node_coll_enter(coll, state == WINDOWS_READY ? choose_kernel : use_mirror);
}

/* The choice depends on the kinds alone, since a rank that has chosen the host overwrites its
 * request with data. */
static bool await_requests(struct node_coll *coll)
{
    struct channel *channel = coll->channel;
    bool all_here = true, all_connect = true, is_wanted = false;

    for (int rank = 0; rank < channel->size; rank++) {
        if (!node_coll_peek(coll, 0, rank)) {
            all_here = false;
            continue;
        }
        enum message_kind kind = channel->peers[rank].kind;
        if (kind < RENDEZVOUS_WILLING)
            return coll->status == TUTTI_OK && use_mirror(coll);
        all_connect &= kind == RENDEZVOUS_CONNECTS;
        is_wanted |= kind >= RENDEZVOUS_READY;
    }
    /* A peer on a stream waits for the windows before it makes its request. */
    if (!all_here && coll->gpu->kind == RENDEZVOUS_CONNECTS)
        windows_connect(channel, coll->call->queue->device, collectives);
    if (!all_here)
        return false;
    node_coll_saw_all(coll, 0);
    return node_coll_enter(coll, is_wanted     ? choose_kernel
                                 : all_connect ? connect_windows
                                               : use_mirror);
}

static enum message_kind choose_kind(const struct node_coll *coll, bool is_mappable)
{
    const struct call *call = coll->call;
    enum windows_state state =
        call->queue->proxy ? windows_state(coll->channel, collectives)
                           : windows_connect(coll->channel, call->queue->device, collectives);

    if (state == WINDOWS_PENDING && !call->queue->proxy)
        return RENDEZVOUS_CONNECTS;
    if (state != WINDOWS_READY)
        return RENDEZVOUS_WILLING;
    bool is_small = call->queue->proxy ||
                    call->input.whole.bytes + call->output.whole.bytes <= 2 * SMALL_WITH_TURNS;
    bool exposes_input = is_mappable && call->input.whole.bytes > 0;
    return is_small && !exposes_input && windows_take_turns(coll->channel, collectives)
               ? RENDEZVOUS_WILLING
               : RENDEZVOUS_READY;
}

/* It takes a staging buffer first, as any rank does before it posts. See channel.c. */
static bool post_request(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    if (channel->size > 1 && channel->staging == NO_STAGING && !channel_acquire_staging(channel))
        return false;
    channel_publish_staging(channel, true);
    struct gpu_request *request = (struct gpu_request *)node_coll_claim(coll, 0, 1);
    if (!request)
        return false;
    mapped_describe(coll, request);
    coll->gpu->kind = choose_kind(coll, request->is_mappable);
    node_coll_post(coll, 0, 1, coll->gpu->kind);
    return node_coll_enter(coll, await_requests);
}

static bool follow_launch(struct node_coll *coll)
{
    struct channel *channel = coll->channel;

    if (run_kernel(coll))
        return true;
    if (!coll->first_posted && node_coll_claim(coll, 0, 0)) {
        channel_publish_staging(channel, true);
        node_coll_post(coll, 0, 0, RENDEZVOUS_LAUNCHED);
    }
    for (int rank = 0; rank < channel->size && coll->status == TUTTI_OK; rank++)
        if (node_coll_peek(coll, 0, rank) && channel->peers[rank].kind < RENDEZVOUS_WILLING)
            coll->status =
                fail(TUTTI_ERR_MISMATCH, MIXED_MEMORY_FORMAT,
                     channel->peers[channel->rank].comm_rank, channel->peers[rank].comm_rank);
    return false;
}

/* A kernel writes a result that is for the host to pinned memory. */
static bool take_result(struct node_coll *coll)
{
    const struct call *call = coll->call;
    size_t bytes = call->output.whole.bytes;

    return bytes == 0 || !(call->form & TO_PARTIAL) ||
           (coll->gpu->result =
                bounce_buffers_take(call->queue->device, BOUNCE_FOR_RESULTS, bytes));
}

bool gpu_coll_start(struct node_coll *coll)
{
    const struct call *call = coll->call;

    if (call_device(call) == HOST && (call->input.whole.bytes > 0 || call->output.whole.bytes > 0))
        return false;
    struct scratch *memory = scratch_take(sizeof(struct gpu_coll));
    if (!memory) {
        coll->status = TUTTI_ERR_NO_MEMORY;
        coll->phase = node_coll_stay_failed;
        return true;
    }
    coll->gpu = (struct gpu_coll *)memory->data;
    *coll->gpu = (struct gpu_coll){.memory = memory};
    coll->rounds = 1;
    coll->rendezvous = RENDEZVOUS_WILLING;
    coll->path = "gpu-stream";
    coll->phase = call->queue->is_launched                                   ? follow_launch
                  : kernel_can_run(coll->channel, call) && take_result(coll) ? post_request
                                                                             : use_mirror;
    return true;
}

bool gpu_coll_abandon(struct node_coll *coll)
{
    struct gpu_coll *gpu = coll->gpu;
    struct slot *own = coll->channel->own;

    if (gpu->runs_on_host)
        gpu->runs_on_host = !node_coll_abandon(&gpu->on_host);
    if (!kernel_call_abandon(&gpu->kernel, coll->channel, coll->call->queue))
        return false;
    atomic_store(&own->writing, 0);
    return !gpu->runs_on_host && channel_writer(coll->channel) < 0;
}

void gpu_coll_release(struct node_coll *coll)
{
    struct gpu_coll *gpu = coll->gpu;

    for (int index = 0; gpu->imports && index < MAPPED_SIDES * coll->channel->size; index++)
        if (gpu->imports[index])
            gpu_maps_unuse(gpu->imports[index]);
    bounce_buffers_give(coll->call->queue->device, gpu->result, coll->call->output.whole.bytes);
    mirror_free(gpu->mirror);
    scratch_give(gpu->import_memory);
    scratch_give(gpu->memory);
    coll->gpu = NULL;
}
