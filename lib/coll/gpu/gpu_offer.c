/* How a rank describes its GPU buffers, and how a launcher reaches them. */
#include "alloc/block_cache.h"
#include "coll/gpu/gpu.h"

/* Without MPS, a launch from a process whose context is not the GPU's current one costs a switch of
 * about 130 us. A rank that calls well after the others has most likely just used the GPU, so it
 * launches; but among ranks that call together, the last launcher stays. */
#define LAUNCHER_ADVANTAGE 50e-6

static bool has_data(const struct call *call)
{
    return call->input.whole.bytes > 0 || call->output.whole.bytes > 0;
}

static bool all_on(const struct buffer *buffer, int device)
{
    return buffer->whole.bytes == 0 || buffer->whole.device == device;
}

size_t gpu_offer_bytes(const struct node_coll *coll)
{
    return gpu_plain_offer_bytes(coll) + gpu_typing_bytes(coll, INPUT) +
           gpu_typing_bytes(coll, OUTPUT);
}

void gpu_consider(struct node_coll *coll)
{
    const struct call *call = coll->call;
    int device = call_device(call);

    if ((device == HOST && has_data(call)) || call->scattered ||
        coll->channel->size > DEVICE_MAX_RANKS || !all_on(&call->input, device) ||
        !all_on(&call->output, device))
        return;
    if (collective_is(call->collective, REDUCES) &&
        !device_can_reduce(call->reducer->basic, call->reducer->op))
        return;
    coll->rendezvous = device == HOST ? RENDEZVOUS_ANY : RENDEZVOUS_DEVICE;
}

struct view gpu_own_block(const struct node_coll *coll, enum side side, int block)
{
    const struct call *call = coll->call;

    if (call_side(call, side)->whole.bytes == 0)
        return host_view(NULL, 0);
    return side == INPUT ? call_input_for(call, block) : call_output_from(call, block);
}

/* Each side has half of the slab. */
size_t gpu_slab_width(const struct node_coll *coll)
{
    const struct call *call = coll->call;
    size_t blocks = collective_is(call->collective, SPLIT_INPUT | SPLIT_OUTPUT)
                        ? (size_t)coll->channel->size
                        : 1;

    return whole_elements(coll->channel->node_rank->tuning.gpu_slab / SIDES / blocks,
                          collective_is(call->collective, REDUCES) ? call->element_bytes : 1);
}

char *gpu_slab_place(const struct node_coll *coll, enum side side, int block)
{
    size_t half = coll->channel->node_rank->tuning.gpu_slab / SIDES;

    return coll->gpu->slab->data + side * half + block * gpu_slab_width(coll);
}

static bool create_run(struct node_coll *coll)
{
    size_t ranks = (size_t)coll->channel->size;
    size_t spans = ranks * (size_t)(gpu_block_count(coll, INPUT) + gpu_block_count(coll, OUTPUT));
    size_t moves = collective_is(coll->call->collective, REDUCES) ? 0 : ranks * ranks;
    struct scratch *memory =
        scratch_take(sizeof(struct gpu_run) + ranks * sizeof(struct gpu_rank) +
                     spans * sizeof(struct gpu_span) + moves * sizeof(struct device_layout_move));

    if (!memory)
        return false;
    struct gpu_run *run = coll->gpu = (struct gpu_run *)memory->data;
    *run = (struct gpu_run){.memory = memory, .share = -1, .ranks = (struct gpu_rank *)(run + 1)};
    run->spans = (struct gpu_span *)(run->ranks + ranks);
    run->moves = (struct device_move *)(run->spans + spans);
    memset(run->ranks, 0, ranks * sizeof *run->ranks);
    return true;
}

bool gpu_offer_directly(struct node_coll *coll, enum side side, struct gpu_export *exported)
{
    const struct call *call = coll->call;
    const struct buffer *buffer = call_side(call, side);
    struct node_rank *node_rank = coll->channel->node_rank;
    /* A call with a ticket has staged what it had to. */
    bool staged = coll->ticket != NULL;
    /* In place, a split input would be overwritten while it is still read. */
    bool overwritten = side == INPUT && call->in_place && !staged &&
                       collective_is(call->collective, SPLIT_INPUT) &&
                       !collective_is(call->collective, FROM_ROOT);

    if (overwritten || buffer->allocation == 0 ||
        (buffer->whole.type && gpu_typing_bytes(coll, side) == 0))
        return false;
    if (node_rank->shm->file < 0)
        return true; /* all ranks are in this process */
    /* A mapping outlives the program's cudaFree(). The allocator has peers close theirs first. */
    const void *start = gpu_side_start(coll, side);
    return start && (node_rank->tuning.gpu_ipc || block_cache_has(start)) &&
           gpu_maps_export(node_rank, buffer->whole.device, buffer->allocation, start, exported);
}

static bool offer_slab(struct node_coll *coll, struct gpu_export *exported)
{
    struct gpu_run *run = coll->gpu;
    struct node_rank *node_rank = coll->channel->node_rank;
    int device = run->queue->device;

    if (!run->slab)
        run->slab = slab_take(device, node_rank->tuning.gpu_slab, node_rank);
    return run->slab &&
           (node_rank->shm->file < 0 ||
            gpu_maps_export(node_rank, device, run->slab->memory.id, run->slab->data, exported));
}

static bool describe_side(struct node_coll *coll, enum side side, struct gpu_offer *offer,
                          struct gpu_span *spans)
{
    struct gpu_export *exported = &offer->exports[side];

    exported->id = 0;
    bool through_slab =
        call_side(coll->call, side)->whole.bytes > 0 && !gpu_offer_directly(coll, side, exported);
    if (through_slab && !offer_slab(coll, exported))
        return false;
    offer->through_slab[side] = coll->gpu->through_slab[side] = through_slab;
    for (int block = 0; block < gpu_block_count(coll, side); block++) {
        struct view view = gpu_own_block(coll, side, block);

        spans[block].address =
            (uintptr_t)(through_slab ? gpu_slab_place(coll, side, block) : view.base);
        spans[block].bytes = view.bytes;
    }
    offer->typing_bytes[side] = through_slab ? 0 : (uint32_t)gpu_typing_bytes(coll, side);
    if (offer->typing_bytes[side] > 0)
        gpu_write_typings(coll, side,
                          (struct gpu_typing *)((char *)offer + gpu_plain_offer_bytes(coll) +
                                                (side == INPUT ? 0 : offer->typing_bytes[INPUT])));
    return true;
}

bool gpu_write_offer(struct node_coll *coll, void *message)
{
    const struct channel *channel = coll->channel;
    struct gpu_offer *offer = message;

    offer->device = call_device(coll->call);
    if (!create_run(coll) ||
        (offer->device != HOST && queue_take(offer->device, &coll->gpu->queue) != TUTTI_OK))
        return false;
    if (offer->device != HOST)
        offer->uuid = coll->gpu->queue->uuid;
    offer->claim = coll->ticket ? -1 : now() + (gpu_was_launcher(channel) ? LAUNCHER_ADVANTAGE : 0);
    offer->label = channel->node_rank->gpu_label;
    offer->largest = call_largest_block(coll->call);
    return describe_side(coll, INPUT, offer, offer->spans) &&
           describe_side(coll, OUTPUT, offer, offer->spans + gpu_block_count(coll, INPUT));
}

bool gpu_renew_offer(struct node_coll *coll, char *payload, size_t bytes)
{
    enum { FIRST_LINE = CACHE_LINE - offsetof(struct cell, payload) };
    alignas(struct gpu_offer) char offer[CELL_PAYLOAD];
    _Static_assert((CELL_PAYLOAD - FIRST_LINE) % CACHE_LINE == 0, "a cell must be whole lines");

    memset(offer, 0, FIRST_LINE + round_up(bytes - FIRST_LINE, CACHE_LINE));
    if (!gpu_write_offer(coll, offer))
        return false;
    for (size_t at = FIRST_LINE; at < bytes; at += CACHE_LINE)
        if (memcmp(payload + at, offer + at, CACHE_LINE) != 0)
            memcpy(payload + at, offer + at, CACHE_LINE);
    memcpy(payload, offer, FIRST_LINE);
    return true;
}

static bool reach_gpu(const struct node_coll *coll, const struct gpu_offer *offer,
                      bool same_process)
{
    const struct pooled_queue *queue = coll->gpu->queue;

    if (offer->device == HOST || memcmp(&offer->uuid, &queue->uuid, sizeof queue->uuid) == 0)
        return true;
    coll->gpu->reaches_afar = true;
    return device_reaches(queue->device, &offer->uuid) &&
           (!same_process || device_enable_peer(queue->device, offer->device) == TUTTI_OK);
}

/* The rounds of later pieces overwrite the offer. */
static bool resolve_typings(struct node_coll *coll, const struct gpu_offer *offer,
                            struct gpu_rank *entry)
{
    const char *typings = (const char *)offer + gpu_plain_offer_bytes(coll);
    size_t bytes = (size_t)offer->typing_bytes[INPUT] + offer->typing_bytes[OUTPUT];

    if (likely(bytes == 0))
        return true;
    if (coll->gpu->pieces > 1) {
        entry->kept_typings = scratch_take(bytes);
        if (!entry->kept_typings)
            return false;
        typings = memcpy(entry->kept_typings->data, typings, bytes);
    }
    for (enum side side = INPUT; side < SIDES; typings += offer->typing_bytes[side++])
        if (offer->typing_bytes[side] > 0)
            entry->typings[side] = (const struct gpu_typing *)typings;
    coll->gpu->typed = true;
    return true;
}

static bool resolve_rank(struct node_coll *coll, int rank, struct gpu_span **free_spans)
{
    const struct channel *channel = coll->channel;
    const struct gpu_offer *offer = channel->messages[rank];
    const struct gpu_span *offered = offer->spans;
    struct gpu_rank *entry = &coll->gpu->ranks[rank];
    bool same_process = rank == channel->rank || channel->node_rank->shm->file < 0;

    if (!reach_gpu(coll, offer, same_process))
        return false;
    for (enum side side = INPUT; side < SIDES; side++) {
        const struct gpu_export *exported = &offer->exports[side];
        uint64_t shift = 0;

        if (!same_process && exported->id != 0) {
            char *start = NULL;

            entry->imports[side] = gpu_maps_use(channel->node_rank, channel->peers[rank].node_rank,
                                                exported, coll->gpu->queue->device, &start);
            if (!entry->imports[side])
                return false;
            shift = (uintptr_t)start - exported->start;
        }
        entry->through_slab[side] = offer->through_slab[side];
        entry->spans[side] = *free_spans;
        for (int block = 0; block < gpu_block_count(coll, side); block++, offered++)
            *(*free_spans)++ = (struct gpu_span){offered->address + shift, offered->bytes};
    }
    return resolve_typings(coll, offer, entry);
}

static bool sizes_agree(struct node_coll *coll)
{
    const struct gpu_rank *ranks = coll->gpu->ranks;
    const struct call *call = coll->call;
    bool split_input = gpu_block_count(coll, INPUT) > 1;
    bool split_output = gpu_block_count(coll, OUTPUT) > 1;

    for (int from = 0; from < coll->channel->size; from++)
        for (int to = 0; to < coll->channel->size; to++)
            if (call_has_input(call, from) && call_has_output(call, to) &&
                !node_coll_check_size(coll, from,
                                      ranks[from].spans[INPUT][split_input ? to : 0].bytes, to,
                                      ranks[to].spans[OUTPUT][split_output ? from : 0].bytes))
                return false;
    return true;
}

bool gpu_resolve(struct node_coll *coll)
{
    struct gpu_span *free_spans = coll->gpu->spans;

    for (int rank = 0; rank < coll->channel->size; rank++)
        if (!resolve_rank(coll, rank, &free_spans))
            return false;
    return !collective_is(coll->call->collective, PRIVATE_SIZES) || sizes_agree(coll);
}

bool gpu_resolve_alone(struct node_coll *coll, int device)
{
    const struct channel *channel = coll->channel;

    if (!create_run(coll) || queue_take(device, &coll->gpu->queue) != TUTTI_OK)
        return false;
    struct gpu_run *run = coll->gpu;
    run->launchers = 1;
    run->share = 0;
    for (int rank = 0; rank < channel->size; rank++) {
        run->ranks[rank].launcher = channel->rank;
        run->width =
            max_size(run->width, ((const struct gpu_offer *)channel->messages[rank])->largest);
    }
    return gpu_resolve(coll);
}
