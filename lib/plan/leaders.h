/* Divides the other nodes among several leaders in each node. The ranks of a node can all send at
 * once, so in a small call each leader exchanges messages with only some of the nodes.
 *
 * Nodes pair off in rounds, by the round-robin schedule of a tournament, and a leader handles the
 * same rounds in every node. So two nodes use one connection in both directions, for every
 * collective. Over TCP that halves the packets, because acknowledgements travel with the data. */
#ifndef TUTTI_PLAN_LEADERS_H
#define TUTTI_PLAN_LEADERS_H

#include "plan/peers.h"

#include <stdint.h>

/* There are as many rounds as nodes, and in one of them a node is paired with itself. With an even
 * number of nodes that is the last round, and in the other rounds the last node pairs with the one
 * that would have no partner. */
static inline int round_partner(const struct topology *topo, int node, int round)
{
    int circle = (topo->nodes - 1) | 1;

    if (round == circle)
        return node;
    if (node == circle)
        return round;
    return node == round && circle < topo->nodes ? circle : wrap(2 * round - node, circle);
}

static inline int round_of(const struct topology *topo, int node, int other)
{
    int circle = (topo->nodes - 1) | 1, sum = node + other;

    if (node == other)
        return circle < topo->nodes ? circle : node;
    if (node == circle || other == circle)
        return sum - circle;
    return wrap((sum % 2 == 0 ? sum : sum + circle) / 2, circle);
}

/* The rounds from `first` to before `end`. */
struct round_range {
    int first, end;
};

/* The number of leaders is the same in every node. */
static inline int leader_count(const struct topology *topo)
{
    return min_int(topo->smallest_node, topo->nodes);
}

/* Returns the most rounds that any leader handles. */
static inline int rounds_per_leader(const struct topology *topo)
{
    return (topo->nodes + leader_count(topo) - 1) / leader_count(topo);
}

/* Returns a leader's rounds. The range is empty past the last leader. */
static inline struct round_range leader_rounds(const struct topology *topo, int leader)
{
    int64_t leaders = leader_count(topo), nodes = topo->nodes;

    if (leader >= leaders)
        return (struct round_range){topo->nodes, topo->nodes};
    return (struct round_range){(int)(leader * nodes / leaders),
                                (int)((leader + 1) * nodes / leaders)};
}

/* Returns the leader, at both ends, through which this rank's node talks to `node`. */
static inline int leader_for(const struct topology *topo, int node)
{
    int64_t round = round_of(topo, topo->node, node);

    return (int)(((round + 1) * leader_count(topo) - 1) / topo->nodes);
}

/* Returns the node that a leader of this node is paired with in its `nth` round, or -1 if there is
 * no other node. */
static inline int leader_partner(const struct topology *topo, int leader, int nth)
{
    struct round_range range = leader_rounds(topo, leader);
    int round = range.first + nth;
    int node = round < range.end ? round_partner(topo, topo->node, round) : topo->node;

    return node == topo->node ? -1 : node;
}

#endif
