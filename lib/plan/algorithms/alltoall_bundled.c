/* The "bundled" alltoallv and alltoallw: a node's small blocks for a remote rank are aggregated
 * into one message, and the others travel pairwise. A rank has about n - 1 aggregates each way.
 * Wins on nodes of several ranks, unless no block is small; then it costs those few short
 * messages. */
#include "plan/aggregate.h"
#include "plan/table.h"

/* Returns the aggregate that this rank relays in one batch: the ranks of `node` from local rank
 * `first` on. */
static struct aggregate own_aggregate(struct builder *b, int node, int first)
{
    const struct topology *topo = &b->topo;

    return (struct aggregate){topo->node, node_member(topo, node, first + topo->local),
                              plan_scratch(b, aggregate_capacity(b, topo->locals))};
}

static void gather_batch(struct builder *b, int node, int first)
{
    const struct topology *topo = &b->topo;
    int count = min_int(node_size(topo, node) - first, topo->locals);
    bool relays = topo->local < count, has_data = false;
    struct aggregate own = relays ? own_aggregate(b, node, first) : (struct aggregate){0};

    for (int local = 0; local < count && !has_data; local++)
        has_data = aggregate_has_data(
            b, &(struct aggregate){.node = topo->node,
                                   .rank = node_member(topo, node, first + local)});
    if (!has_data)
        return;
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, local < count
                         ? if_aggregated(b, input_block(b, node_member(topo, node, first + local)))
                         : NOTHING);
    for (int local = 0; local < topo->locals && !relays; local++)
        plan_list(b, NOTHING);
    if (relays)
        aggregate_list(b, &own);
    plan_node(b, ALLTOALLV, 0, NOTHING, NOTHING);
}

static void send_batch(struct builder *b, int node, int first)
{
    if (first + b->topo.local < node_size(&b->topo, node)) {
        struct aggregate own = own_aggregate(b, node, first);

        aggregate_send(b, &own);
    }
}

/* Each time it takes the same scratch from `top` on. */
static void for_each_batch(struct builder *b, size_t top, void (*visit)(struct builder *, int, int))
{
    const struct topology *topo = &b->topo;

    b->scratch_top = top;
    for (int distance = 1; distance < topo->nodes; distance++) {
        int node = wrap(topo->node + distance, topo->nodes);

        for (int first = 0; first < node_size(topo, node); first += topo->locals)
            visit(b, node, first);
    }
}

/* The node steps come first, or each would wait for the node's slowest send. */
static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;

    aggregates_start(b);

    struct region spaces = plan_scratch(b, aggregate_capacity(b, topo->size));
    for_each_batch(b, spaces.bytes, gather_batch);
    for_each_batch(b, spaces.bytes, send_batch);
    for (int distance = 1; distance < topo->nodes; distance++) {
        struct aggregate aggregate =
            aggregate_with(b, spaces, wrap(topo->node - distance, topo->nodes));

        aggregate_recv(b, &aggregate);
    }
    /* In place, the swaps need the scratch. */
    if (!b->shape->in_place)
        alltoall_pairwise.build(b);
    plan_fence(b);
    for (int distance = 1; distance < topo->nodes; distance++) {
        struct aggregate aggregate =
            aggregate_with(b, spaces, wrap(topo->node - distance, topo->nodes));

        aggregate_copy(b, &aggregate);
    }
    if (b->shape->in_place)
        alltoall_pairwise.build(b);
}

const struct method alltoall_bundled = {.build = build, .exchanges_counts = true};
