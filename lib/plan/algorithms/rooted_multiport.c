/* The "multiport" gather and scatter: one message for each other node, which the leaders of the
 * root's node handle in parallel. Wins from a node of several ranks, while a leader has few nodes
 * to talk to. */
#include "plan/leaders.h"
#include "plan/staging.h"
#include "plan/table.h"

static void build_other_node(struct builder *b, int root_node)
{
    const struct topology *topo = &b->topo;
    int leader = leader_for(topo, root_node), peer = node_member(topo, root_node, leader);
    bool is_leader = topo->local == leader;
    struct rotated_blocks rotated = rotated_scratch(b, topo->node, 0, is_leader ? 1 : 0);

    if (is_leader && !gathers(b))
        plan_recv(b, peer, rotated.region);
    plan_fence(b);
    if (is_leader)
        rotated_list_locals(b, &rotated);
    plan_node(b, b->shape->collective, leader, gathers(b) ? whole_input(b) : NOTHING,
              gathers(b) ? NOTHING : whole_output(b));
    if (is_leader && gathers(b))
        plan_send(b, peer, rotated.region);
}

/* Where the root has the blocks of `node`, which may be -1. */
static struct region at_root(const struct builder *b, const struct rotated_blocks *rotated,
                             int node)
{
    int distance = wrap(node - b->topo.node, b->topo.nodes);

    if (node < 0)
        return NOTHING;
    if (nodes_interleave(&b->topo))
        return rotated_nodes(b, rotated, distance, distance + 1);
    return blocks_for_node(b, gathers(b) ? whole_output(b) : whole_input(b), node);
}

static void move_round(struct builder *b, const struct rotated_blocks *rotated, int nth)
{
    const struct topology *topo = &b->topo;
    int node = leader_partner(topo, topo->local, nth), root = local_of(topo, b->shape->root);
    struct region message = NOTHING;

    if (node >= 0)
        message = topo->local == root
                      ? at_root(b, rotated, node)
                      : plan_scratch(b, (size_t)node_size(topo, node) * b->item_bytes);
    if (node >= 0 && gathers(b))
        plan_recv(b, node_member(topo, node, topo->local), message);
    if (nth == 0 && gathers(b))
        rooted_within_node(b);
    plan_fence(b);
    for (int local = 0; local < topo->locals && topo->local == root; local++)
        plan_list(b, at_root(b, rotated, leader_partner(topo, local, nth)));
    plan_node(b, gathers(b) ? GATHERV : SCATTERV, root, gathers(b) ? message : NOTHING,
              gathers(b) ? NOTHING : message);
    if (node >= 0 && !gathers(b))
        plan_send(b, node_member(topo, node, topo->local), message);
}

static void build_roots_node(struct builder *b)
{
    const struct topology *topo = &b->topo;
    bool stages = topo->rank == b->shape->root && nodes_interleave(topo);
    struct rotated_blocks rotated = rotated_scratch(b, topo->node, 1, stages ? topo->nodes : 1);
    size_t top = b->scratch_top;

    if (stages && !gathers(b))
        rotated_copy(b, &rotated, 1);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        b->scratch_top = top;
        move_round(b, &rotated, nth);
    }
    if (!gathers(b))
        rooted_within_node(b);
    else if (stages)
        rotated_copy(b, &rotated, 1);
}

static void build(struct builder *b)
{
    int root_node = node_of(&b->topo, b->shape->root);

    if (b->topo.node == root_node)
        build_roots_node(b);
    else
        build_other_node(b, root_node);
}

static struct footprint footprint(const struct builder *b)
{
    const struct topology *topo = &b->topo;

    return (struct footprint){
        .copies = (size_t)(nodes_interleave(topo) ? topo->size : topo->largest_node)};
}

const struct method rooted_multiport = {.build = build, .scratch_for = footprint};
