/* A launcher's share of a piece. With several GPUs, each reduces a slice of the elements, and moves
 * the data that is bound for its own ranks. */
#include "coll/gpu/gpu.h"

#include "data/layout.h"

/* Slices of this many elements keep the alignment of the whole. */
enum { SLICE_UNIT = 256 };

/* Reductions go to the device this many at a time. */
enum { BATCH = 8 };

struct launch_batch {
    size_t count;
    struct device_reduction jobs[BATCH];
    const void *inputs[BATCH][DEVICE_MAX_RANKS];
    void *outputs[BATCH][DEVICE_MAX_RANKS];
};

struct launch_piece {
    struct device_items items;
    size_t bytes;
};

static struct launch_piece piece_of(const struct node_coll *coll, int rank, enum side side,
                                    int block)
{
    const struct gpu_run *run = coll->gpu;
    const struct gpu_rank *entry = &run->ranks[rank];
    const struct gpu_typing *typings = entry->typings[side];
    int index = gpu_block_count(coll, side) > 1 ? block : 0;
    struct gpu_span span = entry->spans[side][index];
    size_t offset = run->piece * run->width;
    struct launch_piece piece = {{.base = (void *)(uintptr_t)span.address},
                                 piece_length(span.bytes, offset, run->width)};

    if (typings && typings[index].layout_at != 0) {
        piece.items.layout =
            (const struct layout *)((const char *)typings + typings[index].layout_at);
        piece.items.offset = typings[index].offset + offset;
    } else if (!entry->through_slab[side]) {
        piece.items.base = (void *)(uintptr_t)(span.address + offset);
    }
    return piece;
}

static bool is_same_place(const struct device_items *a, const struct device_items *b)
{
    return a->base == b->base && a->offset == b->offset &&
           (a->layout ? a->layout->serial : 0) == (b->layout ? b->layout->serial : 0);
}

/* Gives ranks [first, first + results) the reduction that `first` wants. */
static void add_reduction(const struct node_coll *coll, struct launch_batch *batch, int first,
                          int results)
{
    const struct gpu_run *run = coll->gpu;
    const struct call *call = coll->call;
    const void **inputs = batch->inputs[batch->count];
    void **outputs = batch->outputs[batch->count];
    size_t count = piece_of(coll, first, OUTPUT, 0).bytes / call->element_bytes;
    size_t slice = round_up(divide_up(count, (size_t)run->launchers), SLICE_UNIT);
    size_t offset = run->share * slice * call->element_bytes;
    int operands = call_operands(call, first, coll->channel->size);
    struct device_reduction job = {
        .basic = call->reducer->basic,
        .op = call->reducer->op,
        .divisor = operands,
        .operands = operands,
        .results = results,
        .inputs = inputs,
        .outputs = outputs,
        .count = piece_length(count, run->share * slice, slice),
        .local = !run->reaches_afar,
    };

    if (job.count == 0)
        return;
    for (int rank = 0; rank < operands; rank++)
        inputs[rank] = (char *)piece_of(coll, rank, INPUT, first).items.base + offset;
    for (int result = 0; result < results; result++)
        outputs[result] = (char *)piece_of(coll, first + result, OUTPUT, 0).items.base + offset;
    batch->jobs[batch->count++] = job;
}

static void queue_reductions(struct node_coll *coll, const struct device_stores *stores)
{
    bool shared = coll->call->collective == ALLREDUCE;
    int size = coll->channel->size;
    struct launch_batch batch;

    batch.count = 0;
    /* Downwards, since a scan in place overwrites an input that higher ranks need. */
    for (int rank = shared ? 0 : size - 1; rank >= 0; rank--) {
        if (call_has_output(coll->call, rank))
            add_reduction(coll, &batch, rank, shared ? size : 1);
        if (rank == 0 && stores)
            device_set_stores(coll->gpu->queue->queue, stores);
        if (rank == 0 || batch.count == BATCH) {
            device_reduce(coll->gpu->queue->queue, batch.jobs, batch.count);
            batch.count = 0;
        }
    }
}

static void queue_moves(struct node_coll *coll, const struct device_stores *stores)
{
    const struct gpu_run *run = coll->gpu;
    size_t count = 0;

    for (int from = 0; from < coll->channel->size; from++) {
        for (int to = 0; call_has_input(coll->call, from) && to < coll->channel->size; to++) {
            if (run->ranks[to].launcher != coll->channel->rank || !call_has_output(coll->call, to))
                continue;
            struct launch_piece source = piece_of(coll, from, INPUT, to);
            struct launch_piece target = piece_of(coll, to, OUTPUT, from);

            if (source.bytes == 0 || is_same_place(&source.items, &target.items))
                continue;
            if (run->typed)
                run->layout_moves[count++] =
                    (struct device_layout_move){target.items, source.items, source.bytes};
            else
                run->moves[count++] =
                    (struct device_move){target.items.base, source.items.base, source.bytes};
        }
    }
    if (stores)
        device_set_stores(run->queue->queue, stores);
    if (run->typed)
        device_move_layouts(run->queue->queue, run->layout_moves, count, !run->reaches_afar);
    else if (count > 0)
        device_move(run->queue->queue, run->moves, count, !run->reaches_afar);
}

/* `stores` may be NULL. */
static void queue_share(struct node_coll *coll, const struct device_stores *stores)
{
    if (collective_is(coll->call->collective, REDUCES))
        queue_reductions(coll, stores);
    else
        queue_moves(coll, stores);
}

void gpu_launch(struct node_coll *coll)
{
    queue_share(coll, NULL);
}

void gpu_launch_alone(struct node_coll *coll, struct device_queue *queue,
                      struct device_stores stores)
{
    struct device_queue *pooled = coll->gpu->queue->queue;

    coll->gpu->queue->queue = queue;
    queue_share(coll, &stores);
    device_end_stores(queue);
    coll->gpu->queue->queue = pooled;
}
