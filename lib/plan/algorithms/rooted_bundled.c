/* The "bundled" gatherv and scatterv: a node's small blocks are aggregated into one message, and
 * the others travel as in the direct or the relayed algorithm. The root has n - 1 aggregates. Wins
 * on nodes of several ranks, unless no block is small; then it costs those few short messages. */
#include "plan/aggregate.h"
#include "plan/table.h"

static void build_root(struct builder *b, const struct method *others)
{
    const struct topology *topo = &b->topo;
    struct region spaces = plan_scratch(b, aggregate_capacity(b, topo->size));

    for (int distance = 1; distance < topo->nodes; distance++) {
        struct aggregate aggregate =
            aggregate_with(b, spaces, wrap(topo->node + distance, topo->nodes));

        if (!gathers(b))
            aggregate_copy(b, &aggregate);
        (gathers(b) ? aggregate_recv : aggregate_send)(b, &aggregate);
    }
    others->build(b);
    plan_fence(b);
    for (int distance = 1; distance < topo->nodes && gathers(b); distance++) {
        struct aggregate aggregate =
            aggregate_with(b, spaces, wrap(topo->node + distance, topo->nodes));

        aggregate_copy(b, &aggregate);
    }
}

/* A scatter's node step holds the other blocks back until the relay has checked the header. */
static void build_other_node(struct builder *b, const struct method *others)
{
    const struct topology *topo = &b->topo;
    int relay = relay_for(topo, topo->node, b->shape->root);
    bool relays = topo->local == relay;
    struct aggregate aggregate = {
        topo->node, b->shape->root,
        plan_scratch(b, relays ? aggregate_capacity(b, topo->locals) : 0)};

    if (relays && !gathers(b))
        aggregate_recv(b, &aggregate);
    plan_fence(b);
    if (relays)
        aggregate_list(b, &aggregate);
    plan_node(b, b->shape->collective, relay,
              gathers(b) ? if_aggregated(b, whole_input(b)) : NOTHING,
              gathers(b) ? NOTHING : if_aggregated(b, whole_output(b)));
    if (relays && gathers(b))
        aggregate_send(b, &aggregate);
    others->build(b);
}

static void build_with(struct builder *b, const struct method *others)
{
    aggregates_start(b);
    if (b->topo.rank == b->shape->root)
        build_root(b, others);
    else if (b->topo.node == node_of(&b->topo, b->shape->root))
        others->build(b);
    else
        build_other_node(b, others);
}

static void build_direct(struct builder *b)
{
    build_with(b, &rooted_direct);
}

static void build_relayed(struct builder *b)
{
    build_with(b, &rooted_relayed);
}

const struct method rooted_bundled = {.build = build_direct, .exchanges_counts = true};
const struct method rooted_bundled_relayed = {.build = build_relayed, .exchanges_counts = true};
