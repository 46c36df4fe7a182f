/* Launches reductions. */
#include "base/basics.h"
#include "copy.h"
#include "queue.h"

#include <string.h>

_Static_assert(2 * DEVICE_MAX_RANKS <= WIDE_POINTERS, "a wide kernel must take any reduction");
_Static_assert((int)DEVICE_MAX_RANKS <= MOVE_MOST_ENTRIES, "one kernel must copy any operand");

/* Beyond this, a launch of its own costs a reduction nothing, and a narrow kernel is faster. */
#define LARGEST_PART (2 * MIB)

static size_t bytes_of(const struct device_reduction *job)
{
    return job->count * predefined_types[job->basic].size;
}

/* One operand is only copied. */
static void copy_operand(struct device_queue *queue, const struct device_reduction *job)
{
    struct device_move moves[DEVICE_MAX_RANKS];

    for (int i = 0; i < job->results; i++)
        moves[i] = (struct device_move){job->outputs[i], job->inputs[0],
                                        job->outputs[i] == job->inputs[0] ? 0 : bytes_of(job)};
    queue_move(queue, moves, (size_t)job->results, job->local);
}

/* There are vectors if all buffers reach a vector's boundary after the same whole elements. */
static void divide_work(struct reduce_part *work, const void *const *pointers, size_t count,
                        size_t element_bytes)
{
    uintptr_t first = (uintptr_t)pointers[0], differences = 0;

    for (int i = 1; i < work->operands + work->results; i++)
        differences |= first ^ (uintptr_t)pointers[i];
    work->misaligned = (first | differences) % ELEMENT_ALIGNMENT(element_bytes) != 0;
    work->singles = count;
    if (VECTOR_BYTES % element_bytes != 0 || differences % VECTOR_BYTES != 0 ||
        first % element_bytes != 0)
        return;

    size_t lanes = VECTOR_BYTES / element_bytes;

    work->head = min_size(count, -first % VECTOR_BYTES / element_bytes);
    work->vectors = (count - work->head) / lanes;
    work->singles = count - work->vectors * lanes;
}

/* A second block on each multiprocessor costs more in signing off than a second round does. */
static size_t count_blocks(const struct device_queue *queue, const struct kernel *kernel,
                           const struct reduce_parameters *work)
{
    size_t each = 1;

    for (const struct reduce_part *part = work->parts; part < work->parts + work->count; part++)
        each = max_size(each, divide_up(max_size(part->vectors, part->singles), BLOCK_THREADS));
    if (divide_up(each * work->count, queue->kernels->multiprocessors) == 2)
        each = divide_up(each, 2);
    return min_size(each, max_size(kernel->resident_blocks / work->count, 1)) * work->count;
}

static void launch_reductions(struct device_queue *queue, const struct device_reduction *jobs,
                              size_t count)
{
    struct reduce_parameters work;
    const void *pointers[WIDE_POINTERS], **next = pointers;

    work.completion.local = true;
    work.count = (unsigned)count;
    for (const struct device_reduction *job = jobs; job < jobs + count; job++) {
        struct reduce_part *part = &work.parts[job - jobs];

        *part = (struct reduce_part){job->op, job->divisor, job->operands, job->results,
                                     .first_pointer = (uint8_t)(next - pointers)};
        memcpy(next, job->inputs, (size_t)job->operands * sizeof *next);
        memcpy(next + job->operands, job->outputs, (size_t)job->results * sizeof *next);
        divide_work(part, next, job->count, predefined_types[job->basic].size);
        next += job->operands + job->results;
        work.completion.local &= job->local;
    }

    bool narrow =
        count == 1 && jobs->operands <= GROUP_OPERANDS && next - pointers <= NARROW_POINTERS;
    const struct kernel *kernel =
        &(narrow ? queue->kernels->reduce_narrow : queue->kernels->reduce_wide)[jobs->basic];

    queue_launch(queue, kernel, count_blocks(queue, kernel, &work), &work.completion, pointers);
}

static bool overwrites(const struct device_reduction *writer, const struct device_reduction *reader)
{
    for (int output = 0; output < writer->results; output++) {
        for (int input = 0; input < reader->operands; input++) {
            uintptr_t to = (uintptr_t)writer->outputs[output];
            uintptr_t from = (uintptr_t)reader->inputs[input];

            if (to < from + bytes_of(reader) && from < to + bytes_of(writer))
                return true;
        }
    }
    return false;
}

/* How many of the jobs, from the first on, can run side by side in one kernel. */
static size_t count_parts(const struct device_reduction *jobs, size_t count)
{
    int pointers = 0;

    for (size_t parts = 0; parts < count; parts++) {
        const struct device_reduction *job = &jobs[parts];

        pointers += job->operands + job->results;
        if (parts == WIDE_PARTS || pointers > WIDE_POINTERS || bytes_of(job) > LARGEST_PART)
            return max_size(parts, 1);
        for (const struct device_reduction *other = jobs; other < job; other++)
            if (overwrites(job, other))
                return parts;
    }
    return count;
}

static bool is_supported(const struct device_reduction *job)
{
    return device_can_reduce(job->basic, job->op) && job->operands >= 1 && job->results >= 1 &&
           job->operands <= DEVICE_MAX_RANKS && job->results <= DEVICE_MAX_RANKS;
}

void device_reduce(struct device_queue *queue, const struct device_reduction *jobs, size_t count)
{
    if (count == 0 || !queue_begin(queue))
        return;
    for (size_t i = 0; i < count; i++)
        if (!is_supported(&jobs[i]) || jobs[i].basic != jobs->basic)
            queue_check(queue, CUDA_ERROR_NOT_SUPPORTED, "run this reduction");
    for (size_t parts = 0; count > 0 && queue->failure == CUDA_SUCCESS; count -= parts) {
        parts = count_parts(jobs, count);
        queue->launch_ends_call = parts == count;
        if (parts == 1 && jobs->operands == 1)
            copy_operand(queue, jobs);
        else if (parts > 1 || jobs->count > 0)
            launch_reductions(queue, jobs, parts);
        jobs += parts;
    }
    queue_end(queue);
}
