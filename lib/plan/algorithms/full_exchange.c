/* Full-exchange reductions: one round, in which each node's leaders send the whole message to the
 * n - 1 other nodes in parallel. Wins for small messages while a leader has no more than two nodes
 * to talk to. A reduce-scatter sends a node only its blocks, a scan sends only to the later nodes,
 * and in the "multiport" reduce only the root's node receives. */
#include "plan/leaders.h"
#include "plan/rails.h"
#include "plan/table.h"

/* The part of a node's result that `node` needs. */
static struct region part_for(const struct builder *b, struct region result, int node)
{
    const struct topology *topo = &b->topo;

    if (!collective_is(b->shape->collective, SPLIT_INPUT) || !topo->team->in_blocks)
        return result;

    size_t first = (size_t)node_position(topo, node);
    return slice_region(b, slice_all(b, result),
                        (struct span){first, first + (size_t)node_size(topo, node)});
}

static size_t slot_bytes(const struct builder *b)
{
    return part_for(b, whole_input(b), b->topo.node).bytes;
}

/* Takes scratch for the nodes' partial results, with a slot for each round. */
static struct region take_partials(struct builder *b)
{
    return plan_scratch(b, (size_t)b->topo.nodes * slot_bytes(b));
}

static struct region slots_of_leader(const struct builder *b, struct region partials, int leader)
{
    struct round_range range = leader_rounds(&b->topo, leader);

    return region_part(partials, (size_t)range.first * slot_bytes(b),
                       (size_t)(range.end - range.first) * slot_bytes(b));
}

static struct region slot_of_node(const struct builder *b, struct region partials, int node)
{
    return region_slot(partials, round_of(&b->topo, b->topo.node, node), slot_bytes(b));
}

static void list_leaders(struct builder *b, struct region partials)
{
    for (int local = 0; local < b->topo.locals; local++)
        plan_list(b, slots_of_leader(b, partials, local));
}

/* Reduces the slots, from `offset` on, into the output. */
static void reduce_partials(struct builder *b, struct region partials, size_t offset)
{
    for (int node = 0; node < b->topo.nodes; node++)
        plan_list(b, region_part(slot_of_node(b, partials, node), offset, whole_output(b).bytes));
    plan_reduce(b, whole_output(b));
}

static void through_leaders(struct builder *b, size_t offset)
{
    const struct topology *topo = &b->topo;
    size_t bytes = whole_input(b).bytes;
    struct region partials = take_partials(b), own = slot_of_node(b, partials, topo->node);
    struct region result = own.bytes == bytes ? own : plan_scratch(b, bytes);

    plan_node(b, ALLREDUCE, 0, whole_input(b), result);
    plan_copy(b, part_for(b, result, topo->node), own);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        int node = leader_partner(topo, topo->local, nth);

        if (node >= 0) {
            plan_recv(b, node_member(topo, node, topo->local), slot_of_node(b, partials, node));
            plan_send(b, node_member(topo, node, topo->local), part_for(b, result, node));
        }
        if (window_ends(nth, 2 * (size_t)topo->nodes * bytes))
            plan_fence(b);
    }
    plan_fence(b);
    list_leaders(b, partials);
    plan_node(b, ALLGATHERV, 0, slots_of_leader(b, partials, topo->local), NOTHING);
    reduce_partials(b, partials, offset);
}

static void across(struct builder *b, const struct group *group, struct item_slice from,
                   struct item_slice to)
{
    exchange_and_reduce(b, group, from, false, to.region);
}

static bool has_leaders(const struct builder *b)
{
    return !b->topo.by_messages && leader_count(&b->topo) > 1;
}

static void build_allreduce(struct builder *b)
{
    if (has_leaders(b))
        through_leaders(b, 0);
    else
        allreduce_in_rails(b, across, whole_output(b));
}

static void build_reduce_scatter(struct builder *b)
{
    if (has_leaders(b))
        through_leaders(b, input_block(b, b->topo.rank).offset -
                               part_for(b, whole_input(b), b->topo.node).offset);
    else
        reduce_scatter_doubling.build(b);
}

static void send_to_roots_node(struct builder *b, int root_node)
{
    int leader = leader_for(&b->topo, root_node);
    struct region partial =
        b->topo.local == leader ? plan_scratch(b, whole_input(b).bytes) : NOTHING;

    plan_node(b, REDUCE, leader, whole_input(b), partial);
    if (b->topo.local == leader)
        plan_send(b, node_member(&b->topo, root_node, leader), partial);
}

static void collect_at_root(struct builder *b)
{
    const struct topology *topo = &b->topo;
    struct region partials = take_partials(b);
    int home = leader_for(topo, topo->node);
    bool is_root = topo->rank == b->shape->root;

    plan_node(b, REDUCE, home, whole_input(b),
              topo->local == home ? slot_of_node(b, partials, topo->node) : NOTHING);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        int node = leader_partner(topo, topo->local, nth);

        if (node >= 0) {
            plan_pace(b, whole_input(b).bytes);
            plan_recv(b, node_member(topo, node, topo->local), slot_of_node(b, partials, node));
        }
    }
    plan_fence(b);
    if (is_root)
        list_leaders(b, partials);
    plan_node(b, GATHERV, local_of(topo, b->shape->root), slots_of_leader(b, partials, topo->local),
              NOTHING);
    if (is_root)
        reduce_partials(b, partials, 0);
}

static void build_reduce(struct builder *b)
{
    int root_node = node_of(&b->topo, b->shape->root);

    if (!has_leaders(b))
        reduce_knomial.build(b);
    else if (b->topo.node == root_node)
        collect_at_root(b);
    else
        send_to_roots_node(b, root_node);
}

/* T over the first inputs of the node, in new scratch unless it is a single one. */
static struct region reduce_first(struct builder *b, struct region inputs, int count)
{
    struct region result =
        count > 1 ? plan_scratch(b, slot_bytes(b)) : region_slot(inputs, 0, slot_bytes(b));

    for (int local = 0; local < count; local++)
        plan_list(b, region_slot(inputs, local, result.bytes));
    plan_reduce(b, result);
    return result;
}

/* Leaves the results of the earlier nodes in their slots. The other slots only get filler, so that
 * the node step reads no unwritten bytes. */
static void pass_on(struct builder *b, struct region inputs, struct region partials)
{
    const struct topology *topo = &b->topo;
    struct round_range range = leader_rounds(topo, topo->local);
    struct region total = reduce_first(b, inputs, topo->locals);

    for (int round = range.first; round < range.end; round++) {
        int node = round_partner(topo, topo->node, round);
        struct region slot = region_slot(partials, round, total.bytes);

        if (node < topo->node)
            plan_recv(b, node_member(topo, node, topo->local), slot);
        if (node > topo->node)
            plan_send(b, node_member(topo, node, topo->local), total);
        if (node >= topo->node && topo->locals > 1)
            plan_copy(b, total, slot);
        if (window_ends(round - range.first, partials.bytes))
            plan_fence(b);
    }
}

/* T over the earlier nodes and then this node's first ranks is T over those ranks. */
static void build_scan(struct builder *b)
{
    const struct topology *topo = &b->topo;
    size_t bytes = whole_input(b).bytes;
    int operands = topo->local + (b->shape->collective == SCAN);
    struct region inputs =
        topo->locals > 1 ? plan_scratch(b, (size_t)topo->locals * bytes) : whole_input(b);
    struct region partials = take_partials(b);

    for (int local = 0; local < topo->locals; local++)
        plan_list(b, region_slot(inputs, local, bytes));
    plan_node(b, ALLGATHER, 0, whole_input(b), NOTHING);
    if (topo->local < leader_count(topo))
        pass_on(b, inputs, partials);

    struct region own = operands > 0 ? reduce_first(b, inputs, operands) : NOTHING;
    if (topo->node > 0) {
        plan_fence(b);
        list_leaders(b, partials);
        plan_node(b, ALLGATHERV, 0, slots_of_leader(b, partials, topo->local), NOTHING);
    }
    for (int node = 0; node < topo->node; node++)
        plan_list(b, slot_of_node(b, partials, node));
    if (operands > 0)
        plan_list(b, own);
    if (topo->node + operands > 0)
        plan_reduce(b, whole_output(b));
}

static struct footprint scan_footprint(const struct builder *b)
{
    return (struct footprint){.copies = (size_t)b->topo.largest_node + (size_t)b->topo.nodes + 2};
}

static struct footprint footprint(const struct builder *b)
{
    return (struct footprint){(size_t)b->topo.nodes + 1, 1};
}

const struct method allreduce_full_exchange = {.build = build_allreduce, .scratch_for = footprint};
const struct method reduce_scatter_full_exchange = {
    .build = build_reduce_scatter, .scratch_for = footprint, .lacks_rails = true};
const struct method scan_full_exchange = {
    .build = build_scan, .scratch_for = scan_footprint, .lacks_rails = true};
const struct method reduce_multiport = {
    .build = build_reduce, .scratch_for = footprint, .lacks_rails = true};
