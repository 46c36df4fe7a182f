/* Arithmetic on ranks: nodes, groups and trees. It finds an algorithm's peers, and touches no
 * data. */
#ifndef TUTTI_PLAN_PEERS_H
#define TUTTI_PLAN_PEERS_H

#include "base/basics.h"
#include "plan/team.h"

static inline int min_int(int a, int b)
{
    return a < b ? a : b;
}

static inline int max_int(int a, int b)
{
    return a > b ? a : b;
}

/* Returns `index` modulo `size`, for an index from -size to below 2 size. */
static inline int wrap(int index, int size)
{
    if (index < 0)
        return index + size;
    return index < size ? index : index - size;
}

static inline int lowest_bit(int value)
{
    return value & -value;
}

/* The team as an algorithm sees it. A flat plan, which has no node steps, sees every rank as a node
 * of its own, so the same code writes it. But where the order of a reduction depends on the real
 * nodes, it keeps them and sends messages within them (`by_messages`). A rank's position is its
 * index when the ranks are sorted by node. */
struct topology {
    const struct team *team; /* NULL if every rank is a node */
    bool by_messages;
    int size, rank;
    int nodes, node;
    int locals, local; /* the size of this node, and the local rank */
    int smallest_node, largest_node;
};

/* Whether some node's ranks are not consecutive, so that its blocks lie apart in a buffer. */
static inline bool nodes_interleave(const struct topology *topo)
{
    return topo->team && !topo->team->in_blocks;
}

static inline int node_position(const struct topology *topo, int node)
{
    return topo->team ? topo->team->node_start[node] : node;
}

static inline int node_size(const struct topology *topo, int node)
{
    return topo->team ? team_node_size(topo->team, node) : 1;
}

static inline int rank_at(const struct topology *topo, int position)
{
    return topo->team ? topo->team->by_node[position] : position;
}

static inline int node_member(const struct topology *topo, int node, int local)
{
    return rank_at(topo, node_position(topo, node) + local);
}

static inline int node_of(const struct topology *topo, int rank)
{
    return topo->team ? topo->team->node_of[rank] : rank;
}

static inline int local_of(const struct topology *topo, int rank)
{
    return topo->team ? topo->team->local_of[rank] : 0;
}

/* The ranks that run an algorithm among themselves, numbered from 0: those of this node, or one
 * from each node. */
struct group {
    const struct topology *topo;
    int size, self;
    int rail; /* the members' local rank, LAST_IN_NODE or WITHIN_NODE */
    int root; /* a rank; in its node, rails count from it */
};

enum { LAST_IN_NODE = -1, WITHIN_NODE = -2 };

static inline struct group group_within_node(const struct topology *topo)
{
    return (struct group){topo, topo->locals, topo->local, WITHIN_NODE, 0};
}

/* Rail 0 holds `root`. Rank 0 is first in its node, and so serves where there is no root. */
static inline struct group group_across_nodes(const struct topology *topo, int rail, int root)
{
    return (struct group){topo, topo->nodes, topo->node, rail, root};
}

/* Returns the local rank in `node` of rail 0. */
static inline int first_rail_of(const struct topology *topo, int node, int root)
{
    return node == node_of(topo, root) ? local_of(topo, root) : 0;
}

/* Returns the rank of a member. The index wraps around. */
static inline int group_rank(const struct group *group, int index)
{
    const struct topology *topo = group->topo;
    int member = wrap(index, group->size);

    if (group->rail == WITHIN_NODE)
        return node_member(topo, topo->node, member);

    int local = first_rail_of(topo, member, group->root) + group->rail;
    return node_member(topo, member, wrap(local, node_size(topo, member)));
}

enum { MAX_RADIX = 8, MAX_CHILDREN = (MAX_RADIX - 1) * 11 };

/* One member's part of a k-nomial tree whose root is 0. A subtree holds consecutive members, from
 * its root to before `end`. */
struct tree {
    int parent, end;
    int child_count;
    struct subtree {
        int root, end;
    } children[MAX_CHILDREN]; /* the deepest first */
};

void tree_init(struct tree *tree, int self, int size, int radix);

#endif
