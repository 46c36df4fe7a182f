/* The verifier's entry point, and the helpers that its checks share. */
#include "verifier.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void *allocate(size_t count, size_t element_bytes)
{
    void *memory = calloc(max_size(count, 1), element_bytes);

    if (!memory)
        abort();
    return memory;
}

void *reallocate(void *memory, size_t count, size_t element_bytes)
{
    void *moved = realloc(memory, max_size(count, 1) * element_bytes);

    if (!moved)
        abort();
    return moved;
}

void report(struct job *job, enum fault fault, int rank, const char *format, ...)
{
    va_list arguments;

    if (job->fault != FAULT_NONE)
        return;
    job->fault = fault;

    size_t used = (size_t)snprintf(job->text, sizeof job->text, "rank %d: ", rank);
    va_start(arguments, format);
    vsnprintf(job->text + used, sizeof job->text - used, format, arguments);
    va_end(arguments);
}

bool buffers_alias(const struct job *job, int rank)
{
    const struct shape *shape = &job->shapes[rank];
    enum collective collective = shape->collective;

    if (collective == REDUCE)
        return shape->in_place && rank == shape->root;
    return shape->in_place &&
           (collective_is(collective, REDUCES) ||
            (collective_is(collective, SPLIT_INPUT) && collective_is(collective, SPLIT_OUTPUT)));
}

bool has_buffer(const struct job *job, int rank, enum area area)
{
    const struct shape *shape = &job->shapes[rank];
    enum collective collective = shape->collective;
    bool is_root = rank == shape->root;
    bool lacks_one = shape->in_place && !buffers_alias(job, rank) &&
                     (is_root || !collective_is(collective, FROM_ROOT | TO_ROOT));

    if (collective == BROADCAST)
        return area == AREA_OUTPUT;
    if (area == AREA_INPUT)
        return gives(collective, is_root) &&
               !(lacks_one && collective_is(collective, SPLIT_OUTPUT));
    return takes(collective, is_root, rank == 0) &&
           !(lacks_one && collective_is(collective, SPLIT_INPUT));
}

struct region buffer_block(const struct job *job, int rank, enum area area, int peer)
{
    const struct shape *shape = &job->shapes[rank];
    const struct sizes *sizes = area == AREA_INPUT ? &shape->input : &shape->output;
    size_t offset = 0;

    if (!collective_is(shape->collective, area == AREA_INPUT ? SPLIT_INPUT : SPLIT_OUTPUT))
        return (struct region){area, 0, 0, sizes->each};
    if (job->plans[rank].by_blocks)
        return (struct region){area, peer, 0, sizes->list ? sizes->list[peer] : sizes->each};
    if (!sizes->list)
        return (struct region){area, 0, (size_t)peer * sizes->each, sizes->each};
    if (!collective_is(shape->collective, REDUCES))
        return (struct region){area, peer, 0, sizes->list[peer]};
    for (int earlier = 0; earlier < peer; earlier++)
        offset += sizes->list[earlier];
    return (struct region){area, 0, offset, sizes->list[peer]};
}

uint64_t address_of(const struct job *job, int rank, struct region region)
{
    enum area area =
        region.area == AREA_INPUT && buffers_alias(job, rank) ? AREA_OUTPUT : region.area;

    return (uint64_t)area << 60 | (uint64_t)region.block << 40 | region.offset;
}

enum fault verify(struct job *job)
{
    job->fault = FAULT_NONE;
    for (int rank = 0; rank < job->team.size && job->fault == FAULT_NONE; rank++)
        check_rules(job, rank);
    if (job->fault == FAULT_NONE)
        play(job);
    return job->fault;
}
