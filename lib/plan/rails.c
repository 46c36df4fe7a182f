/* The node steps before and after the rails of a reduction or a broadcast. */
#include "plan/rails.h"

/* Returns the local rank of rail 0. The other rails follow it, and wrap around. */
static int first_rail(const struct builder *b, const struct rail *rail)
{
    return first_rail_of(&b->topo, b->topo.node, rail->group.root);
}

struct span rail_span(const struct builder *b, const struct rail *rail, int index)
{
    struct span all = {0, b->items};

    return index < rail->count ? span_part(all, index, rail->count) : (struct span){0, 0};
}

struct rail rail_of(const struct builder *b)
{
    const struct topology *topo = &b->topo;
    int root = collective_is(b->shape->collective, FROM_ROOT | TO_ROOT) ? b->shape->root : 0;
    int index = wrap(topo->local - first_rail_of(topo, topo->node, root), topo->locals);
    size_t worthwhile = min_size(item_offset(b, b->items) / b->rail_bytes, b->items);
    size_t most = topo->by_messages ? 1 : (size_t)topo->smallest_node;
    struct rail rail = {.count = (int)max_size(min_size(worthwhile, most), 1)};

    rail.active = index < rail.count;
    rail.span = rail_span(b, &rail, rail.count == 1 ? 0 : index);
    rail.group = group_across_nodes(topo, index, root);
    return rail;
}

static void list_rails(struct builder *b, const struct rail *rail, struct item_slice whole)
{
    int first = first_rail(b, rail);

    for (int local = 0; local < b->topo.locals; local++) {
        struct span span = rail_span(b, rail, wrap(local - first, b->topo.locals));

        plan_list(b, slice_region(b, whole, span));
    }
}

struct item_slice rail_reduce(struct builder *b, const struct rail *rail, struct item_slice work)
{
    struct item_slice input = slice_all(b, whole_input(b));
    struct group node = group_within_node(&b->topo);

    if (node.size == 1)
        return input;
    if (b->topo.by_messages) {
        knomial_reduce(b, &node, first_rail(b, rail), 2, input.region, work.region);
    } else if (rail->count == 1) {
        plan_node(b, REDUCE, first_rail(b, rail), input.region,
                  rail->active ? work.region : NOTHING);
    } else {
        if (work.region.area == input.region.area) /* a reduce-scatter is never in place */
            work = slice_scratch(b, rail->span);
        list_rails(b, rail, input);
        plan_node(b, REDUCE_SCATTERV, 0, NOTHING, work.region);
    }
    return work;
}

/* Gives every rank of the node all rails' parts of `whole`. */
static void rail_spread(struct builder *b, const struct rail *rail, struct item_slice whole)
{
    struct group node = group_within_node(&b->topo);

    if (b->topo.by_messages) {
        knomial_broadcast(b, &node, first_rail(b, rail), 2, whole.region);
    } else if (rail->count == 1) {
        plan_node(b, BROADCAST, first_rail(b, rail), NOTHING, whole.region);
    } else {
        list_rails(b, rail, whole);
        plan_node(b, ALLGATHERV, 0, slice_region(b, whole, rail->span), NOTHING);
    }
}

void allreduce_in_rails(struct builder *b, group_allreduce *across, struct region result)
{
    struct rail rail = rail_of(b);
    struct item_slice whole = slice_all(b, result);
    struct item_slice own = slice_part(b, whole, rail.span);
    struct item_slice partial = rail_reduce(b, &rail, own);

    if (rail.active)
        across(b, &rail.group, partial, own);
    plan_fence(b);
    rail_spread(b, &rail, whole);
}

void reduce_in_rails(struct builder *b, group_reduce *across)
{
    struct rail rail = rail_of(b);
    int root_node = node_of(&b->topo, b->shape->root);
    bool is_root = b->topo.rank == b->shape->root;
    struct item_slice output = slice_all(b, whole_output(b));
    struct item_slice own =
        is_root ? slice_part(b, output, rail.span) : slice_scratch(b, rail.span);
    struct item_slice partial = rail_reduce(b, &rail, own);

    if (rail.active)
        across(b, &rail.group, root_node, partial, own);
    if (rail.count == 1 || b->topo.node != root_node)
        return;
    plan_fence(b);
    if (is_root)
        list_rails(b, &rail, output);
    /* With equal blocks, the root starts to copy before the others have finished. */
    bool is_even = rail.count == b->topo.locals && b->items % (size_t)rail.count == 0;
    plan_node(b, is_even ? GATHER : GATHERV, first_rail(b, &rail), own.region, NOTHING);
}

void broadcast_in_rails(struct builder *b, group_broadcast *across)
{
    struct rail rail = rail_of(b);
    int root_node = node_of(&b->topo, b->shape->root);
    struct item_slice whole = slice_all(b, whole_output(b));
    bool feeds_rails = b->topo.node == root_node && rail.count > 1;

    if (feeds_rails)
        plan_node(b, BROADCAST, first_rail(b, &rail), NOTHING, whole.region);
    if (rail.active)
        across(b, &rail.group, root_node, slice_part(b, whole, rail.span));
    if (!feeds_rails)
        rail_spread(b, &rail, whole);
}
