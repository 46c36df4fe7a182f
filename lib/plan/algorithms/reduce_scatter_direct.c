/* Direct reduce-scatter: each node reduces its ranks' inputs, and in one round sends every block to
 * the rank that it is for. A node sends each block once, the least that can be, and a rank receives
 * n - 1 messages. Wins on a few nodes for all but the smallest sizes.
 *
 * Small blocks are reduced in rails, by one node step. Larger ones take a step for each node, in
 * which every rank reduces one block, and sends it. */
#include "plan/rails.h"
#include "plan/table.h"

static struct region block_for(const struct builder *b, struct item_slice partial, int rank)
{
    size_t item = (size_t)rank;

    if (item < partial.span.first || item >= partial.span.end)
        return NOTHING;
    return slice_region(b, partial, (struct span){item, item + 1});
}

/* Each node starts at another block, so that they do not all send to one rank at once. */
static void send_blocks(struct builder *b, struct item_slice partial)
{
    const struct topology *topo = &b->topo;
    int count = (int)(partial.span.end - partial.span.first);

    for (int i = 0; i < count; i++) {
        int rank = (int)partial.span.first + (i + topo->rank) % count;

        if (topo->by_messages ? rank != topo->rank : node_of(topo, rank) != topo->node)
            plan_send(b, rank, block_for(b, partial, rank));
    }
}

/* Passes the blocks that stay in the node. This rank's block comes from the local rank `owner`. */
static void pass_within_node(struct builder *b, struct item_slice partial, int owner,
                             struct region slot)
{
    const struct topology *topo = &b->topo;

    for (int local = 0; local < topo->locals; local++) {
        int rank = node_member(topo, topo->node, local);

        plan_list(b, local == topo->local ? NOTHING : block_for(b, partial, rank));
    }
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, local == owner && local != topo->local ? slot : NOTHING);
    plan_node(b, ALLTOALLV, 0, NOTHING, NOTHING);
}

static void build_in_rails(struct builder *b)
{
    const struct topology *topo = &b->topo;
    struct rail rail = rail_of(b);
    struct item_slice work = slice_scratch(b, topo->locals > 1 ? rail.span : (struct span){0, 0});
    struct item_slice partial = rail_reduce(b, &rail, work);
    int owner = span_part_of((struct span){0, b->items}, (size_t)topo->rank, rail.count);
    struct group senders = group_across_nodes(topo, owner, 0);
    struct region output = whole_output(b);
    struct region slots = plan_scratch(b, (size_t)topo->nodes * output.bytes);

    if (!rail.active)
        partial.span.end = partial.span.first;
    for (int node = 0; node < topo->nodes; node++)
        if (node != topo->node || (topo->by_messages && owner != topo->local))
            plan_recv(b, group_rank(&senders, node), region_slot(slots, node, output.bytes));
    send_blocks(b, partial);
    if (!topo->by_messages)
        pass_within_node(b, partial, owner, region_slot(slots, topo->node, output.bytes));
    plan_fence(b);
    for (int node = 0; node < topo->nodes; node++)
        plan_list(b, group_rank(&senders, node) == topo->rank
                         ? block_for(b, partial, topo->rank)
                         : region_slot(slots, node, output.bytes));
    plan_reduce(b, output);
}

/* Reduces the blocks for the ranks of `node` from local rank `first` on, one at each rank of this
 * node. */
static void reduce_batch(struct builder *b, int node, int first, struct region own_slot)
{
    const struct topology *topo = &b->topo;
    int count = min_int(node_size(topo, node) - first, topo->locals);
    int rank = topo->local < count ? node_member(topo, node, first + topo->local) : -1;
    struct region partial = rank < 0 ? NOTHING : input_block(b, rank);

    if (topo->locals > 1 || node == topo->node) {
        partial = node == topo->node ? own_slot : plan_scratch(b, partial.bytes);
        for (int local = 0; local < topo->locals; local++)
            plan_list(b, local < count ? input_block(b, node_member(topo, node, first + local))
                                       : NOTHING);
        plan_node(b, REDUCE_SCATTERV, 0, NOTHING, partial);
    }
    if (rank >= 0 && node != topo->node)
        plan_send(b, rank, partial);
}

static void build_by_blocks(struct builder *b)
{
    const struct topology *topo = &b->topo;
    struct region output = whole_output(b);
    struct region slots = plan_scratch(b, (size_t)topo->nodes * output.bytes);

    b->plan->by_blocks = true;
    for (int node = 0; node < topo->nodes; node++)
        if (node != topo->node)
            plan_recv(b, node_member(topo, node, topo->local % node_size(topo, node)),
                      region_slot(slots, node, output.bytes));
    for (int distance = 1; distance <= topo->nodes; distance++) {
        int node = wrap(topo->node + distance, topo->nodes);

        for (int first = 0; first < node_size(topo, node); first += topo->locals)
            reduce_batch(b, node, first, region_slot(slots, topo->node, output.bytes));
    }
    plan_fence(b);
    for (int node = 0; node < topo->nodes; node++)
        plan_list(b, region_slot(slots, node, output.bytes));
    plan_reduce(b, output);
}

static void build(struct builder *b)
{
    if (b->topo.by_messages || item_offset(b, b->items) / b->items < b->rail_bytes)
        build_in_rails(b);
    else
        build_by_blocks(b);
}

const struct method reduce_scatter_direct = {.build = build, .scratch = {.copies = 2}};
