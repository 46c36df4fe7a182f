/* A team is the ranks of a communicator, grouped by the node that they are on. */
#ifndef TUTTI_PLAN_TEAM_H
#define TUTTI_PLAN_TEAM_H

#include "plan/scale.h"
#include "tutti.h"

/* Nodes are numbered in the order of their lowest ranks, and a node's ranks keep their order. */
struct team {
    int size, rank;
    int nodes;
    int smallest_node, largest_node; /* in ranks */
    bool in_blocks;                  /* each node holds consecutive ranks */
    bool aligned;                    /* T within nodes and then over them is T over all ranks */
    int *node_of;                    /* by rank */
    int *local_of;                   /* by rank: its local rank */
    int *node_start;                 /* by node, and one past the last: into `by_node` */
    int *by_node;                    /* the ranks, node after node */
    struct scale scale;
};

/* `node_ids` gives each rank a number below `id_limit`, which is equal for the ranks of one
 * node. */
tutti_status team_init(struct team *team, int size, int rank, const int *node_ids, int id_limit);
void team_release(struct team *team);

static inline int team_node_size(const struct team *team, int node)
{
    return team->node_start[node + 1] - team->node_start[node];
}

static inline int team_member(const struct team *team, int node, int local)
{
    return team->by_node[team->node_start[node] + local];
}

#endif
