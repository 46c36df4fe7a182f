/* Direct gather and scatter: one message between the root and each rank of another node, and
 * nothing is staged. Wins for large blocks. */
#include "plan/staging.h"
#include "plan/table.h"

void rooted_within_node(struct builder *b)
{
    const struct topology *topo = &b->topo;
    const struct shape *shape = b->shape;

    if (topo->rank == shape->root)
        for (int local = 0; local < topo->locals; local++)
            plan_list(b, root_block(b, node_member(topo, topo->node, local)));
    plan_node(b, shape->collective, local_of(topo, shape->root),
              gathers(b) ? whole_input(b) : NOTHING, gathers(b) ? NOTHING : whole_output(b));
}

/* The node's step runs while the first messages travel. */
static void build_root(struct builder *b)
{
    const struct topology *topo = &b->topo;
    int first = node_position(topo, topo->node) + topo->locals;
    int remote = topo->size - topo->locals;

    for (int i = 0; i < remote; i++) {
        int rank = rank_at(topo, wrap(first + i, topo->size));
        struct region block = root_block(b, rank);

        if (i == WINDOW)
            rooted_within_node(b);
        if (block.bytes < b->min_direct_bytes)
            continue;
        plan_pace(b, block.bytes);
        (gathers(b) ? plan_recv : plan_send)(b, rank, block);
    }
    if (remote <= WINDOW)
        rooted_within_node(b);
}

static void build(struct builder *b)
{
    int root = b->shape->root;

    if (b->topo.rank == root)
        build_root(b);
    else if (b->topo.node == node_of(&b->topo, root))
        rooted_within_node(b);
    else if ((gathers(b) ? whole_input(b) : whole_output(b)).bytes < b->min_direct_bytes)
        return;
    else if (gathers(b))
        plan_send(b, root, whole_input(b));
    else
        plan_recv(b, root, whole_output(b));
}

const struct method rooted_direct = {.build = build};
