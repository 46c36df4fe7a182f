/* The test-only device: copies, reductions and packing. */
#include "base/basics.h"
#include "fake_queue.h"

#include <stdlib.h>
#include <string.h>

/* ---- Running ---- */

/* The operands are pairs of a destination and a source. */
static void run_copies(const struct job *job, size_t piece)
{
    for (size_t i = 0; i < job->operand_count; i += 2) {
        const struct operand *to = &job->operands[i], *from = to + 1;
        size_t start = piece_start(to->bytes, piece);

        memcpy(operand_data(to) + start, operand_data(from) + start, piece_size(to->bytes, piece));
    }
}

static void run_reduction(const struct job *job, size_t piece)
{
    size_t element = job->reducer.element_bytes, total = job->operands[0].bytes / element;
    size_t start = piece_start(total, piece) * element, count = piece_size(total, piece);
    const void *inputs[DEVICE_MAX_RANKS];
    struct reduce_job step = {.inputs = inputs,
                              .operands = job->inputs,
                              .divisor = job->divisor,
                              .count = count,
                              .output = fake_allocate_zeroed(count * element)};

    for (int i = 0; i < job->inputs; i++)
        inputs[i] = operand_data(&job->operands[i]) + start;
    reduce(&job->reducer, &step);
    for (size_t i = (size_t)job->inputs; i < job->operand_count; i++)
        memcpy(operand_data(&job->operands[i]) + start, step.output, count * element);
    free(step.output);
}

/* The operands are the packed bytes, and a byte at each end of the items. */
static void run_layout(const struct job *job, size_t piece)
{
    const struct operand *packed = &job->operands[0], *first = &job->operands[1];
    size_t start = piece_start(packed->bytes, piece), bytes = piece_size(packed->bytes, piece);
    char *items = fake_view(fake_region(first->pointer, 1), job->items);

    if (packed->written)
        type_pack(job->type, items, job->offset + start, bytes, operand_data(packed) + start);
    else
        type_unpack(job->type, items, job->offset + start, bytes, operand_data(packed) + start);
}

/* ---- Checking and queueing ---- */

/* Peer access covers neither pools nor VMM ranges, and a mapping serves one device. */
static bool kernel_reaches(int device, const struct region *region)
{
    if (region->mapped_for == device || region->kind == TEST_MEMORY_MANAGED)
        return true;
    return region->kind == TEST_MEMORY_DEVICE && region->imports == 0 &&
           fake_peer_enabled(device, region->device);
}

bool job_reaches(int device, const void *pointer)
{
    const struct region *region = fake_region(pointer, 1);

    return region && kernel_reaches(device, region);
}

void job_add_kernel_operand(const struct device_queue *queue, struct job *job, const void *pointer,
                            size_t bytes, bool written)
{
    const struct region *region = job_add_operand(job, pointer, bytes, written);

    if (fake_is_first_store(pointer))
        return;
    if (!region)
        fake_abort("a kernel is given %p, which is no device memory of this process", pointer);
    if (!kernel_reaches(queue->device, region))
        fake_abort("a kernel on GPU %d cannot reach %p on GPU %d", queue->device, pointer,
                   region->device);
}

static void check_overlap(const struct job *job, bool may_coincide)
{
    const struct operand *end = job->operands + job->operand_count;

    for (const struct operand *a = job->operands; a < end; a++)
        for (const struct operand *b = a + 1; b < end; b++)
            if ((a->written || b->written) && !(may_coincide && a->pointer == b->pointer) &&
                a->pointer < b->pointer + b->bytes && b->pointer < a->pointer + a->bytes)
                fake_abort("%zu bytes at %p overlap %zu bytes at %p", a->bytes,
                           (const void *)a->pointer, b->bytes, (const void *)b->pointer);
}

void device_copy(struct device_queue *queue, void *to, const void *from, size_t bytes)
{
    if (bytes == 0)
        return;

    struct job *job = job_begin(run_copies, 2);

    job_add_operand(job, to, bytes, true);
    job_add_operand(job, from, bytes, false);
    check_overlap(job, false);
    job_submit(queue, job);
}

void device_move(struct device_queue *queue, const struct device_move *moves, size_t count,
                 bool local)
{
    struct job *job = job_begin(run_copies, 2 * count);

    (void)local;
    job->veto = queue->veto;
    for (size_t i = 0; i < count; i++) {
        if (moves[i].bytes == 0)
            continue;
        job_add_kernel_operand(queue, job, moves[i].to, moves[i].bytes, true);
        job_add_kernel_operand(queue, job, moves[i].from, moves[i].bytes, false);
    }
    check_overlap(job, false);
    job_submit(queue, job);
}

static void queue_reduction(struct device_queue *queue, const struct device_reduction *job)
{
    if (!device_can_reduce(job->basic, job->op))
        fake_abort("type %d cannot be reduced with op %d", job->basic, job->op);
    if (job->operands < 1 || job->operands > DEVICE_MAX_RANKS || job->results < 1 ||
        job->results > DEVICE_MAX_RANKS)
        fake_abort("a reduction has %d operands and %d results", job->operands, job->results);
    if (job->count == 0)
        return;

    struct job *queued = job_begin(run_reduction, (size_t)job->operands + (size_t)job->results);
    const struct type *type = &predefined_types[job->basic];

    reducer_init(&queued->reducer, type, (tutti_op)(uintptr_t)job->op);
    queued->veto = queue->veto;
    queued->divisor = job->divisor;
    queued->inputs = job->operands;
    for (int i = 0; i < job->operands; i++)
        job_add_kernel_operand(queue, queued, job->inputs[i], job->count * type->size, false);
    for (int i = 0; i < job->results; i++)
        job_add_kernel_operand(queue, queued, job->outputs[i], job->count * type->size, true);
    check_overlap(queued, true);
    job_submit(queue, queued);
}

void device_reduce(struct device_queue *queue, const struct device_reduction *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        queue_reduction(queue, &jobs[i]);
}

static const void *item_byte(const struct type *type, const void *items, size_t packed_offset,
                             ptrdiff_t byte)
{
    ptrdiff_t item = (ptrdiff_t)(packed_offset / type->size);

    return (const void *)((uintptr_t)items + (uintptr_t)(item * type->extent + byte));
}

static void queue_layout(struct device_queue *queue, const struct type *type, const void *items,
                         size_t offset, size_t bytes, const void *packed, bool packs)
{
    if (bytes == 0)
        return;

    struct job *job = job_begin(run_layout, 3);

    type_retain(type);
    job->veto = queue->veto;
    job->type = type;
    job->items = items;
    job->offset = offset;
    job_add_operand(job, packed, bytes, packs);
    job_add_kernel_operand(queue, job, item_byte(type, items, offset, type->data_start), 1, !packs);
    job_add_kernel_operand(
        queue, job, item_byte(type, items, offset + bytes - 1, type->data_end - 1), 1, !packs);
    job_submit(queue, job);
}

void device_pack(struct device_queue *queue, const struct type *type, const void *items,
                 size_t offset, size_t bytes, void *packed)
{
    queue_layout(queue, type, items, offset, bytes, packed, true);
}

void device_unpack(struct device_queue *queue, const struct type *type, void *items, size_t offset,
                   size_t bytes, const void *packed)
{
    queue_layout(queue, type, items, offset, bytes, packed, false);
}
