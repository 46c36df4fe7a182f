/* Reduces with a user op, a batch of items at a time. The user's function expects its operands laid
 * out as the type says, and overwrites the right one. So the tree is evaluated in temporary
 * buffers, one for each of its levels. */
#include "base/basics.h"
#include "base/error.h"
#include "data/copy.h"
#include "data/kernel.h"
#include "data/op.h"

#include <stdlib.h>

enum {
    BATCH_BYTES = 8192,
    STACK_BYTES = 1024,
    /* A vector is cut after all if its items lie so far apart that a buffer would be larger. */
    WIDEST_VECTOR = 1 << 28,
    /* A function may copy whole structs, so a buffer covers the type's bounds too: but only this
     * far beyond the data, as the bounds of a resized type can lie anywhere. */
    MOST_PADDING = 4096
};

struct user_batch {
    const struct type *type;
    tutti_op op;
    const void *const *inputs;
    size_t offset, count; /* in packed bytes, and in items */
    size_t buffer_bytes;
};

/* Whether the function can work on packed items where they are. The type does not tell how they
 * must be aligned, as it may be a struct described as bytes; its size does. */
static bool is_laid_out(const struct type *type, const void *packed)
{
    size_t bits = type->size | _Alignof(max_align_t);

    return type->dense && ((uintptr_t)packed - (uintptr_t)type->data_start) % (bits & -bits) == 0;
}

/* Leaves T(first, first + operands) in `result`, and uses the buffers from `spare` on. Both are
 * addresses of a first item. */
static void evaluate(const struct user_batch *batch, int first, int operands, char *result,
                     char *spare)
{
    const struct type *type = batch->type;
    const char *left = (const char *)batch->inputs[first] + batch->offset;
    int half = 1;

    if (operands == 1) {
        type_unpack(type, result, 0, batch->count * type->size, left);
        return;
    }
    while (half < operands - half)
        half *= 2;
    evaluate(batch, first + half, operands - half, result, spare);
    if (half == 1 && is_laid_out(type, left)) {
        left = address_at(left, -type->data_start);
    } else {
        evaluate(batch, first, half, spare, address_at(spare, (ptrdiff_t)batch->buffer_bytes));
        left = spare;
    }
    batch->op->function(left, result, batch->count, batch->op->context);
}

static size_t padding(ptrdiff_t from, ptrdiff_t to)
{
    return to > from ? min_size((size_t)to - (size_t)from, MOST_PADDING) : 0;
}

/* Sizes the batch and its buffers, and gives the first item's offset from a buffer's start. Both
 * keep items aligned to a cache line. */
static ptrdiff_t size_buffers(struct user_batch *batch, size_t count, size_t per_element)
{
    const struct type *type = batch->type;
    size_t stride = type->extent < 0 ? -(size_t)type->extent : (size_t)type->extent;

    /* Items that are closer than their size overlap. */
    batch->count = stride < type->size ? 1 : min_size(count, max_size(BATCH_BYTES / stride, 1));
    if (per_element > 1 && stride >= type->size && per_element <= WIDEST_VECTOR / stride)
        batch->count = per_element;

    size_t reach = (batch->count - 1) * stride;
    size_t before = padding(type->lower_bound, type->data_start) + (type->extent < 0 ? reach : 0);
    size_t after =
        padding(type->data_end, type->lower_bound + type->extent) + (type->extent < 0 ? 0 : reach);

    before += ((size_t)type->data_start - before) % CACHE_LINE;
    batch->buffer_bytes =
        round_up(before + (size_t)(type->data_end - type->data_start) + after, CACHE_LINE);
    return (ptrdiff_t)(before - (size_t)type->data_start);
}

/* Whether the result can grow in the output, which saves a copy. */
static bool can_use_output(const struct type *type, const struct reduce_job *job)
{
    for (int i = 0; i < job->operands; i++)
        if (job->inputs[i] == job->output)
            return false;
    return !job->bypass && is_laid_out(type, job->output);
}

static void run_batches(struct user_batch *batch, const struct reduce_job *job, size_t items,
                        char *buffer)
{
    const struct type *type = batch->type;
    char *spare = address_at(buffer, (ptrdiff_t)batch->buffer_bytes);
    bool in_output = can_use_output(type, job), bypass = job->bypass && type->dense;

    for (size_t done = 0; done < items; done += batch->count) {
        batch->count = min_size(batch->count, items - done);
        batch->offset = done * type->size;

        size_t bytes = batch->count * type->size;
        char *output = (char *)job->output + batch->offset;
        char *result = in_output ? address_at(output, -type->data_start) : buffer;

        evaluate(batch, 0, job->operands, result, spare);
        if (job->copy)
            type_pack(type, result, 0, bytes, (char *)job->copy + batch->offset);
        if (bypass)
            bypass_copy(output, address_at(result, type->data_start), bytes);
        else if (!in_output)
            type_pack(type, result, 0, bytes, output);
    }
    if (bypass)
        bypass_fence();
}

tutti_status reduce_user(const struct reducer *reducer, const struct reduce_job *job)
{
    struct user_batch batch = {.type = reducer->type, .op = reducer->handle, .inputs = job->inputs};

    if (job->operands == 1 || job->count == 0 || reducer->element_bytes == 0) {
        reduce_by_copying(job, job->count * reducer->element_bytes);
        return TUTTI_OK;
    }
    _Alignas(CACHE_LINE) char stack[STACK_BYTES];
    char *memory = stack;
    size_t per_element = reducer->element_bytes / batch.type->size,
           items = job->count * per_element;
    ptrdiff_t first_item = size_buffers(&batch, items, per_element);
    size_t buffers = 1, bytes;

    for (int left = job->operands - 1; left > 0; left /= 2)
        buffers++;
    if (__builtin_mul_overflow(buffers, batch.buffer_bytes, &bytes))
        memory = NULL;
    else if (bytes > sizeof stack)
        memory = aligned_alloc(CACHE_LINE, bytes);
    if (!memory)
        return fail(TUTTI_ERR_NO_MEMORY,
                    "no memory for a user op's %zu operands, each of which spans %zu bytes",
                    buffers, batch.buffer_bytes);
    run_batches(&batch, job, items, address_at(memory, first_item));
    if (memory != stack)
        free(memory);
    return TUTTI_OK;
}
