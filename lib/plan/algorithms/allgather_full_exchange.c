/* Full-exchange allgather: one round, in which each node's leaders send its blocks to the n - 1
 * other nodes in parallel. Wins for small blocks while a leader has no more than two nodes to talk
 * to. */
#include "plan/leaders.h"
#include "plan/staging.h"
#include "plan/table.h"

static struct region blocks_of(const struct builder *b, const struct rotated_blocks *rotated,
                               int node)
{
    int distance = wrap(node - b->topo.node, b->topo.nodes);

    return node < 0 ? NOTHING : rotated_nodes(b, rotated, distance, distance + 1);
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    struct rotated_blocks rotated = rotated_scratch(b, topo->node, 0, topo->nodes);

    rotated_list_locals(b, &rotated);
    plan_node(b, ALLGATHERV, 0, whole_input(b), NOTHING);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        int node = leader_partner(topo, topo->local, nth);

        if (node >= 0) {
            plan_recv(b, node_member(topo, node, topo->local), blocks_of(b, &rotated, node));
            plan_send(b, node_member(topo, node, topo->local), blocks_of(b, &rotated, topo->node));
        }
        if (window_ends(nth, (size_t)topo->nodes * rotated.region.bytes))
            plan_fence(b);
    }
    plan_fence(b);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        for (int local = 0; local < topo->locals; local++)
            plan_list(b, blocks_of(b, &rotated, leader_partner(topo, local, nth)));
        plan_node(b, ALLGATHERV, 0, blocks_of(b, &rotated, leader_partner(topo, topo->local, nth)),
                  NOTHING);
    }
    rotated_copy(b, &rotated, 0);
}

const struct method allgather_full_exchange = {.build = build, .scratch = {.copies = 1}};
