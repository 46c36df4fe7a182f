/* Finds the regions of a call's input, output and scratch that the steps of a plan refer to. */
#include "plan/builder.h"

/* Only the root of a rooted collective can be in place. */
static bool is_in_place(const struct builder *b)
{
    const struct shape *shape = b->shape;

    return shape->in_place &&
           (!collective_is(shape->collective, FROM_ROOT | TO_ROOT) || shape->root == b->topo.rank);
}

static struct region block_of(const struct builder *b, enum area area, const struct sizes *sizes,
                              int rank)
{
    if (b->plan->by_blocks)
        return (struct region){area, rank, 0, block_bytes(sizes, rank)};
    if (collective_is(b->shape->collective, REDUCES))
        return (struct region){area, 0, item_offset(b, (size_t)rank), block_bytes(sizes, rank)};
    if (collective_is(b->shape->collective, VARIES))
        return (struct region){area, rank, 0, block_bytes(sizes, rank)};
    return (struct region){area, 0, (size_t)rank * sizes->each, sizes->each};
}

struct region output_block(const struct builder *b, int rank)
{
    return block_of(b, AREA_OUTPUT, &b->shape->output, rank);
}

struct region input_block(const struct builder *b, int rank)
{
    if (is_in_place(b) && collective_is(b->shape->collective, SPLIT_OUTPUT))
        return output_block(b, rank);
    return block_of(b, AREA_INPUT, &b->shape->input, rank);
}

struct region whole_input(const struct builder *b)
{
    const struct shape *shape = b->shape;

    if (collective_is(shape->collective, SPLIT_INPUT))
        return region_part(input_block(b, 0), 0, item_offset(b, b->items));
    if (is_in_place(b) && collective_is(shape->collective, SPLIT_OUTPUT))
        return output_block(b, b->topo.rank);

    /* The first rank of an exscan has no output. */
    bool shared = is_in_place(b) && (shape->collective != EXSCAN || b->topo.rank > 0);
    return (struct region){shared ? AREA_OUTPUT : AREA_INPUT, 0, 0, shape->input.each};
}

struct region whole_output(const struct builder *b)
{
    const struct shape *shape = b->shape;

    if (collective_is(shape->collective, SPLIT_INPUT)) {
        if (collective_is(shape->collective, REDUCES))
            return (struct region){AREA_OUTPUT, 0, 0, block_bytes(&shape->input, b->topo.rank)};
        if (is_in_place(b))
            return input_block(b, b->topo.rank);
    }
    return (struct region){AREA_OUTPUT, 0, 0, shape->output.each};
}

struct region plan_scratch(struct builder *b, size_t bytes)
{
    struct region taken = {AREA_SCRATCH, 0, b->scratch_top, bytes};

    b->scratch_top += bytes;
    b->plan->scratch_bytes = max_size(b->plan->scratch_bytes, b->scratch_top);
    return taken;
}
