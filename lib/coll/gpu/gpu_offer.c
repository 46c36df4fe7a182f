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

size_t gpu_offer_bytes(const struct stage *stage)
{
    return gpu_plain_offer_bytes(stage) + gpu_typing_bytes(stage, INPUT) +
           gpu_typing_bytes(stage, OUTPUT);
}

void gpu_consider(struct stage *stage)
{
    const struct call *call = stage->call;
    int device = call_device(call);

    if ((device == HOST && has_data(call)) || call->scattered ||
        stage->channel->size > DEVICE_MAX_RANKS || !all_on(&call->input, device) ||
        !all_on(&call->output, device))
        return;
    if (collective_is(call->collective, REDUCES) &&
        !device_can_reduce(call->reducer->basic, call->reducer->op))
        return;
    stage->offer = device == HOST ? OFFER_ANY : OFFER_DEVICE;
}

struct view gpu_own_block(const struct stage *stage, enum side side, int block)
{
    const struct call *call = stage->call;

    if (call_side(call, side)->whole.bytes == 0)
        return host_view(NULL, 0);
    return side == INPUT ? call_input_for(call, block) : call_output_from(call, block);
}

/* Each side has half of the slab. */
size_t gpu_slab_width(const struct stage *stage)
{
    const struct call *call = stage->call;
    size_t blocks = collective_is(call->collective, SPLIT_INPUT | SPLIT_OUTPUT)
                        ? (size_t)stage->channel->size
                        : 1;

    return whole_elements(stage->channel->seat->tuning.gpu_slab / SIDES / blocks,
                          collective_is(call->collective, REDUCES) ? call->element_bytes : 1);
}

char *gpu_slab_place(const struct stage *stage, enum side side, int block)
{
    size_t half = stage->channel->seat->tuning.gpu_slab / SIDES;

    return stage->gpu->slab->data + side * half + block * gpu_slab_width(stage);
}

static bool create_run(struct stage *stage)
{
    size_t ranks = (size_t)stage->channel->size;
    size_t spans = ranks * (size_t)(gpu_block_count(stage, INPUT) + gpu_block_count(stage, OUTPUT));
    size_t moves = collective_is(stage->call->collective, REDUCES) ? 0 : ranks * ranks;
    struct scratch *memory =
        scratch_take(sizeof(struct gpu_run) + ranks * sizeof(struct gpu_rank) +
                     spans * sizeof(struct gpu_span) + moves * sizeof(struct device_layout_move));

    if (!memory)
        return false;
    struct gpu_run *run = stage->gpu = (struct gpu_run *)memory->data;
    *run = (struct gpu_run){.memory = memory, .share = -1, .ranks = (struct gpu_rank *)(run + 1)};
    run->spans = (struct gpu_span *)(run->ranks + ranks);
    run->moves = (struct device_move *)(run->spans + spans);
    memset(run->ranks, 0, ranks * sizeof *run->ranks);
    return true;
}

bool gpu_offer_directly(struct stage *stage, enum side side, struct gpu_export *exported)
{
    const struct call *call = stage->call;
    const struct buffer *buffer = call_side(call, side);
    struct seat *seat = stage->channel->seat;
    /* A call with a ticket has staged what it had to. */
    bool staged = stage->ticket != NULL;
    /* In place, a split input would be overwritten while it is still read. */
    bool overwritten = side == INPUT && call->in_place && !staged &&
                       collective_is(call->collective, SPLIT_INPUT) &&
                       !collective_is(call->collective, FROM_ROOT);

    if (overwritten || buffer->allocation == 0 ||
        (buffer->whole.type && gpu_typing_bytes(stage, side) == 0))
        return false;
    if (seat->segment->file < 0)
        return true; /* all ranks are in this process */
    /* A mapping outlives the program's cudaFree(). The allocator has peers close theirs first. */
    const void *start = gpu_side_start(stage, side);
    return start && (seat->tuning.gpu_ipc || ledger_has(start)) &&
           gpu_maps_export(seat, buffer->whole.device, buffer->allocation, start, exported);
}

static bool offer_slab(struct stage *stage, struct gpu_export *exported)
{
    struct gpu_run *run = stage->gpu;
    struct seat *seat = stage->channel->seat;
    int device = run->queue->device;

    if (!run->slab)
        run->slab = slab_take(device, seat->tuning.gpu_slab, seat);
    return run->slab &&
           (seat->segment->file < 0 ||
            gpu_maps_export(seat, device, run->slab->memory.id, run->slab->data, exported));
}

static bool describe_side(struct stage *stage, enum side side, struct gpu_offer *offer,
                          struct gpu_span *spans)
{
    struct gpu_export *exported = &offer->exports[side];

    exported->id = 0;
    bool through_slab =
        call_side(stage->call, side)->whole.bytes > 0 && !gpu_offer_directly(stage, side, exported);
    if (through_slab && !offer_slab(stage, exported))
        return false;
    offer->through_slab[side] = stage->gpu->through_slab[side] = through_slab;
    for (int block = 0; block < gpu_block_count(stage, side); block++) {
        struct view view = gpu_own_block(stage, side, block);

        spans[block].address =
            (uintptr_t)(through_slab ? gpu_slab_place(stage, side, block) : view.base);
        spans[block].bytes = view.bytes;
    }
    offer->typing_bytes[side] = through_slab ? 0 : (uint32_t)gpu_typing_bytes(stage, side);
    if (offer->typing_bytes[side] > 0)
        gpu_write_typings(stage, side,
                          (struct gpu_typing *)((char *)offer + gpu_plain_offer_bytes(stage) +
                                                (side == INPUT ? 0 : offer->typing_bytes[INPUT])));
    return true;
}

bool gpu_write_offer(struct stage *stage, void *message)
{
    const struct channel *channel = stage->channel;
    struct gpu_offer *offer = message;

    offer->device = call_device(stage->call);
    if (!create_run(stage) ||
        (offer->device != HOST && queue_take(offer->device, &stage->gpu->queue) != TUTTI_OK))
        return false;
    if (offer->device != HOST)
        offer->uuid = stage->gpu->queue->uuid;
    offer->claim =
        stage->ticket ? -1 : now() + (gpu_was_launcher(channel) ? LAUNCHER_ADVANTAGE : 0);
    offer->label = channel->seat->gpu_label;
    offer->largest = call_largest_block(stage->call);
    return describe_side(stage, INPUT, offer, offer->spans) &&
           describe_side(stage, OUTPUT, offer, offer->spans + gpu_block_count(stage, INPUT));
}

bool gpu_renew_offer(struct stage *stage, char *payload, size_t bytes)
{
    enum { FIRST_LINE = CACHE_LINE - offsetof(struct cell, payload) };
    alignas(struct gpu_offer) char offer[CELL_PAYLOAD];
    _Static_assert((CELL_PAYLOAD - FIRST_LINE) % CACHE_LINE == 0, "a cell must be whole lines");

    memset(offer, 0, FIRST_LINE + round_up(bytes - FIRST_LINE, CACHE_LINE));
    if (!gpu_write_offer(stage, offer))
        return false;
    for (size_t at = FIRST_LINE; at < bytes; at += CACHE_LINE)
        if (memcmp(payload + at, offer + at, CACHE_LINE) != 0)
            memcpy(payload + at, offer + at, CACHE_LINE);
    memcpy(payload, offer, FIRST_LINE);
    return true;
}

static bool reach_gpu(const struct stage *stage, const struct gpu_offer *offer, bool same_process)
{
    const struct pooled_queue *queue = stage->gpu->queue;

    if (offer->device == HOST || memcmp(&offer->uuid, &queue->uuid, sizeof queue->uuid) == 0)
        return true;
    stage->gpu->reaches_afar = true;
    return device_reaches(queue->device, &offer->uuid) &&
           (!same_process || device_enable_peer(queue->device, offer->device) == TUTTI_OK);
}

/* The rounds of later pieces overwrite the offer. */
static bool resolve_typings(struct stage *stage, const struct gpu_offer *offer,
                            struct gpu_rank *entry)
{
    const char *typings = (const char *)offer + gpu_plain_offer_bytes(stage);
    size_t bytes = (size_t)offer->typing_bytes[INPUT] + offer->typing_bytes[OUTPUT];

    if (likely(bytes == 0))
        return true;
    if (stage->gpu->pieces > 1) {
        entry->kept_typings = scratch_take(bytes);
        if (!entry->kept_typings)
            return false;
        typings = memcpy(entry->kept_typings->data, typings, bytes);
    }
    for (enum side side = INPUT; side < SIDES; typings += offer->typing_bytes[side++])
        if (offer->typing_bytes[side] > 0)
            entry->typings[side] = (const struct gpu_typing *)typings;
    stage->gpu->typed = true;
    return true;
}

static bool resolve_rank(struct stage *stage, int rank, struct gpu_span **free_spans)
{
    const struct channel *channel = stage->channel;
    const struct gpu_offer *offer = channel->messages[rank];
    const struct gpu_span *offered = offer->spans;
    struct gpu_rank *entry = &stage->gpu->ranks[rank];
    bool same_process = rank == channel->rank || channel->seat->segment->file < 0;

    if (!reach_gpu(stage, offer, same_process))
        return false;
    for (enum side side = INPUT; side < SIDES; side++) {
        const struct gpu_export *exported = &offer->exports[side];
        uint64_t shift = 0;

        if (!same_process && exported->id != 0) {
            char *start = NULL;

            entry->imports[side] = gpu_maps_use(channel->seat, channel->peers[rank].seat, exported,
                                                stage->gpu->queue->device, &start);
            if (!entry->imports[side])
                return false;
            shift = (uintptr_t)start - exported->start;
        }
        entry->through_slab[side] = offer->through_slab[side];
        entry->spans[side] = *free_spans;
        for (int block = 0; block < gpu_block_count(stage, side); block++, offered++)
            *(*free_spans)++ = (struct gpu_span){offered->address + shift, offered->bytes};
    }
    return resolve_typings(stage, offer, entry);
}

static bool sizes_agree(struct stage *stage)
{
    const struct gpu_rank *ranks = stage->gpu->ranks;
    const struct call *call = stage->call;
    bool split_input = gpu_block_count(stage, INPUT) > 1;
    bool split_output = gpu_block_count(stage, OUTPUT) > 1;

    for (int from = 0; from < stage->channel->size; from++)
        for (int to = 0; to < stage->channel->size; to++)
            if (call_has_input(call, from) && call_has_output(call, to) &&
                !stage_check_size(stage, from, ranks[from].spans[INPUT][split_input ? to : 0].bytes,
                                  to, ranks[to].spans[OUTPUT][split_output ? from : 0].bytes))
                return false;
    return true;
}

bool gpu_resolve(struct stage *stage)
{
    struct gpu_span *free_spans = stage->gpu->spans;

    for (int rank = 0; rank < stage->channel->size; rank++)
        if (!resolve_rank(stage, rank, &free_spans))
            return false;
    return !collective_is(stage->call->collective, PRIVATE_SIZES) || sizes_agree(stage);
}

bool gpu_resolve_alone(struct stage *stage, int device)
{
    const struct channel *channel = stage->channel;

    if (!create_run(stage) || queue_take(device, &stage->gpu->queue) != TUTTI_OK)
        return false;
    struct gpu_run *run = stage->gpu;
    run->launchers = 1;
    run->share = 0;
    for (int rank = 0; rank < channel->size; rank++) {
        run->ranks[rank].launcher = channel->rank;
        run->width =
            max_size(run->width, ((const struct gpu_offer *)channel->messages[rank])->largest);
    }
    return gpu_resolve(stage);
}
