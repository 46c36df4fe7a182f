/* Full-exchange barrier: between two barriers within the node, its leaders signal all other nodes
 * in one round. Wins while a leader has no more than two nodes to talk to. */
#include "plan/leaders.h"
#include "plan/table.h"

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;

    plan_node(b, BARRIER, 0, NOTHING, NOTHING);
    for (int nth = 0; nth < rounds_per_leader(topo); nth++) {
        int node = leader_partner(topo, topo->local, nth);

        if (node >= 0) {
            plan_recv(b, node_member(topo, node, topo->local), NOTHING);
            plan_send(b, node_member(topo, node, topo->local), NOTHING);
        }
    }
    plan_fence(b);
    if (b->topo.nodes > 1)
        plan_node(b, BARRIER, 0, NOTHING, NOTHING);
}

const struct method barrier_full_exchange = {.build = build};
