/* Gathered alltoall: one message for each pair of nodes, in one round. The other nodes are divided
 * among a node's ranks, so each has (n - 1) / ranks messages, and all of them read all that the
 * node receives. Wins for small blocks on a few nodes of several ranks. */
#include "plan/leaders.h"
#include "plan/staging.h"
#include "plan/table.h"

/* Returns the peer in a round that this rank handles. */
static int handler(const struct topology *topo, int round)
{
    int node = round_partner(topo, topo->node, round);

    return node_member(topo, node, round % node_size(topo, node));
}

static struct region arrival(const struct builder *b, struct region received, int round)
{
    const struct topology *topo = &b->topo;

    return round < topo->nodes
               ? received_node_block(b, received, round_partner(topo, topo->node, round))
               : NOTHING;
}

/* A batch is as many rounds, from `first`, as this node has ranks. Each of its node blocks is
 * gathered at its handler, which sends it. */
static void send_batch(struct builder *b, struct region input, struct region received, int first)
{
    const struct topology *topo = &b->topo;
    int round = first + topo->local;
    bool is_even = topo->smallest_node == topo->largest_node && first + topo->locals <= topo->nodes;
    bool leaves = round < topo->nodes && handler(topo, round) != topo->rank;
    struct region node_block = arrival(b, received, round);

    if (leaves)
        node_block = plan_scratch(b, node_block.bytes);
    for (int other = first; other < first + topo->locals; other++)
        plan_list(b, other < topo->nodes
                         ? blocks_for_node(b, input, round_partner(topo, topo->node, other))
                         : NOTHING);
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, region_slot(node_block, local, node_block.bytes / (size_t)topo->locals));
    plan_node(b, is_even ? ALLTOALL : ALLTOALLV, 0, NOTHING, NOTHING);
    if (leaves)
        plan_send(b, handler(topo, round), node_block);
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    struct region received = received_scratch(b);
    struct region input = input_by_node(b);

    for (int round = topo->local; round < topo->nodes; round += topo->locals)
        if (handler(topo, round) != topo->rank)
            plan_recv(b, handler(topo, round), arrival(b, received, round));
    for (int first = 0; first < topo->nodes; first += topo->locals)
        send_batch(b, input, received, first);
    plan_fence(b);
    for (int first = 0; first < topo->nodes; first += topo->locals) {
        for (int local = 0; local < topo->locals; local++)
            plan_list(b, arrival(b, received, first + local));
        plan_node(b, ALLGATHERV, 0, arrival(b, received, first + topo->local), NOTHING);
    }
    copy_received(b, received);
}

/* Scratch holds the sorted input, and the node blocks that are sent and received. */
static struct footprint footprint(const struct builder *b)
{
    return (struct footprint){.copies =
                                  (size_t)b->topo.size * (1 + 2 * (size_t)b->topo.largest_node)};
}

const struct method alltoall_gathered = {.build = build, .scratch_for = footprint};
