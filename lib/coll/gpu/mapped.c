/* A large collective without a stream, whose buffers Tutti knows to live. Each rank's kernel then
 * works on its peers' own buffers, which saves the copies through the windows.
 *
 * Those kernels need no flags. After their requests, the ranks say in one round whether they could
 * map all buffers, and in another that their kernels have ended. */
#include "alloc/block_cache.h"
#include "alloc/registered.h"
#include "coll/gpu/gpu_coll.h"

/* Below this size, the copies cost less than the additional rounds. */
#define SMALLEST_MAPPED (128 * KIB)

enum { MAPPED_ROUND = 1, DONE_ROUND, ROUNDS };

static bool describe_side(const struct node_coll *coll, const struct buffer *buffer,
                          struct gpu_request *request, int side)
{
    struct node_rank *node_rank = coll->channel->node_rank;
    const struct view *view = &buffer->whole;

    request->addresses[side] = view->bytes > 0 ? (uintptr_t)view->base : 0;
    if (view->bytes == 0)
        return true;
    if (view->type || buffer->blocks ||
        ((uintptr_t)view->base | buffer->block_bytes) % UNIT_BYTES != 0)
        return false;
    if (node_rank->shm->file < 0)
        return buffer->allocation != 0; /* all ranks are in this process */
    /* A mapping outlives the program's cudaFree(). The allocator and tutti_deregister() have peers
     * close theirs first. */
    return buffer->allocation != 0 &&
           (node_rank->tuning.gpu_ipc || block_cache_has(view->base) ||
            is_registered(view->base, view->bytes)) &&
           gpu_maps_export(node_rank, view->device, buffer->allocation, view->base,
                           &request->exports[side]);
}

/* Peers use the output only in an allreduce. In place, they could overwrite any other reduction's
 * input, or an alltoall's, before it is read. */
void mapped_describe(const struct node_coll *coll, struct gpu_request *request)
{
    const struct call *call = coll->call;
    bool is_allreduce = call->collective == ALLREDUCE;

    request->addresses[MAPPED_OUTPUT] = 0;
    request->is_mappable =
        call_largest_block(call) >= SMALLEST_MAPPED && !call->queue->proxy && call->form == 0 &&
        !collective_is(call->collective, VARIES) && coll->channel->node_rank->tuning.gpu_peer &&
        (!call->reducer || (!call->reducer->scale && UNIT_BYTES % call->element_bytes == 0)) &&
        (!call->in_place || is_allreduce ||
         (!call->reducer && !collective_is(call->collective, SPLIT_INPUT))) &&
        describe_side(coll, &call->input, request, MAPPED_INPUT) &&
        (!is_allreduce || describe_side(coll, &call->output, request, MAPPED_OUTPUT));
}

static bool map_side(struct node_coll *coll, int rank, int side, char **address)
{
    const struct channel *channel = coll->channel;
    const struct gpu_request *request = channel->messages[rank];
    struct gpu_import **import = &coll->gpu->imports[MAPPED_SIDES * rank + side];
    char *start = NULL;

    *address = (char *)(uintptr_t)request->addresses[side];
    if (!*address ||
        shm_control_block(channel->node_rank->shm, channel->peers[rank].node_rank)->process ==
            channel->node_rank->control->process)
        return true;
    *import = gpu_maps_use(channel->node_rank, channel->peers[rank].node_rank,
                           &request->exports[side], coll->call->queue->device, &start);
    *address = start + (request->addresses[side] - request->exports[side].start);
    return *import;
}

static bool map_all(struct node_coll *coll)
{
    struct gpu_coll *gpu = coll->gpu;
    struct gpu_team *team = &gpu->kernel.command.team;
    struct gpu_peer *peers = team->more_peers ? coll->call->queue->peers : team->peers;
    size_t bytes = MAPPED_SIDES * (size_t)team->size * sizeof(void *);

    if (!gpu->kernel.is_on_gpu || !(gpu->import_memory = scratch_take(bytes)))
        return false;
    gpu->imports = memset(gpu->import_memory->data, 0, bytes);
    gpu_maps_sweep(coll->channel->node_rank);
    for (int rank = 0; rank < team->size; rank++)
        if (!map_side(coll, rank, MAPPED_INPUT, &peers[rank].data) ||
            !map_side(coll, rank, MAPPED_OUTPUT, &peers[rank].output))
            return false;
    return true;
}

/* In an allreduce each rank takes a slice. Where all take turns on one GPU, the first takes all of
 * them, which saves the switches. */
static void choose_share(struct node_coll *coll)
{
    struct kernel_call *kernel = &coll->gpu->kernel;
    struct command *command = &kernel->command;
    const struct channel *channel = coll->channel;
    bool is_alone = command->options & IS_PHASED && windows_share_one_gpu(channel);
    size_t slice =
        is_alone ? command->units : round_up(divide_up(command->units, (size_t)channel->size), 8);

    command->kind = COMMAND_MAPPED;
    command->options &= ~(uint32_t)IS_PHASED;
    command->width = command->options & SPLITS_OUTPUT ? 1024 : 2 * KERNEL_THREADS;
    kernel->phases = 1;
    if (coll->call->collective == ALLREDUCE) {
        command->options |= WRITES_TO_PEERS;
        command->first_unit = min_size(slice * (size_t)channel->rank, command->units);
        command->units = min_size(slice, command->units - command->first_unit);
    } else if (coll->call->output.whole.bytes == 0) {
        command->units = 0;
    }
    kernel->blocks = (unsigned)min_size(
        divide_up(command->units, command->width),
        is_alone ? (size_t)coll->call->queue->facts.multiprocessors
                 : windows_multiprocessors(channel->node_rank, &coll->call->queue->facts));
}

static bool await_peers(struct node_coll *coll)
{
    if (!node_coll_collect(coll, DONE_ROUND, 0, coll->channel->size))
        return false;
    count_bytes(&coll->channel->cuda_bytes, coll->call->output.whole.bytes);
    coll->by_kernel = true;
    return node_coll_finish(coll, ROUNDS);
}

static bool run_kernel(struct node_coll *coll)
{
    bool done = coll->gpu->kernel.blocks == 0;

    if (!done && (!node_coll_check(coll, kernel_call_advance(&coll->gpu->kernel, coll->channel,
                                                             coll->call->queue, &done)) ||
                  !done))
        return false;
    atomic_store_explicit(&coll->channel->own->writing, 0, memory_order_release);
    node_coll_post(coll, DONE_ROUND, 0, MESSAGE_DATA);
    return node_coll_enter(coll, await_peers);
}

static bool await_mappings(struct node_coll *coll)
{
    struct channel *channel = coll->channel;
    bool is_refused = !coll->gpu->is_mappable;

    if (!node_coll_collect(coll, MAPPED_ROUND, 0, channel->size) ||
        !node_coll_claim(coll, DONE_ROUND, 0))
        return false;
    for (int rank = 0; rank < channel->size; rank++)
        is_refused |= rank != channel->rank && channel->peers[rank].kind == MESSAGE_REFUSAL;
    if (is_refused) {
        coll->rounds = MAPPED_ROUND + 1;
        return node_coll_enter(coll, gpu_coll_use_windows);
    }
    /* See channel_writer(). */
    atomic_store(&channel->own->writing, 1);
    return atomic_load(&channel->own->failure) == 0 && node_coll_enter(coll, run_kernel);
}

bool mapped_start(struct node_coll *coll)
{
    struct gpu_coll *gpu = coll->gpu;

    if (!node_coll_claim(coll, MAPPED_ROUND, 0))
        return false;
    coll->path = "gpu";
    kernel_call_describe(&gpu->kernel, coll->channel, coll->call,
                         (struct chain_id){CHAIN_COLLECTIVES, 0}, NULL);
    if (gpu->kernel.command.kind == COMMAND_TWO_SHOT &&
        !call_has_output(coll->call, coll->channel->rank))
        gpu->kernel.command.sources = 0;
    choose_share(coll);
    gpu->is_mappable = gpu->kernel.blocks == 0 ? gpu->kernel.is_on_gpu : map_all(coll);
    node_coll_post(coll, MAPPED_ROUND, 0, gpu->is_mappable ? MESSAGE_DATA : MESSAGE_REFUSAL);
    return node_coll_enter(coll, await_mappings);
}
