/* The "multiport" broadcast: the root's node broadcasts within itself first, and each of its
 * leaders is then the root of a k-nomial tree over some of the other nodes. Wins for small messages
 * from a node of several ranks, because they send in parallel. */
#include "plan/leaders.h"
#include "plan/table.h"

/* A leader's tree. The root's node is member 0, and the nodes of the leader's rounds follow. */
struct leader_tree {
    int leader, root_node, size;
    int first, own; /* the leader's first round, and the one to leave out */
};

static struct leader_tree leader_tree_of(const struct topology *topo, int root_node, int leader)
{
    struct round_range range = leader_rounds(topo, leader);
    int own = round_of(topo, root_node, root_node);
    bool has_own = own >= range.first && own < range.end;

    return (struct leader_tree){leader, root_node, 1 + range.end - range.first - has_own,
                                range.first, has_own ? own : range.end};
}

static int tree_rank(const struct topology *topo, const struct leader_tree *members, int member)
{
    int round = members->first + member - 1, node = members->root_node;

    if (member > 0)
        node = round_partner(topo, node, round + (round >= members->own));
    return node_member(topo, node, members->leader);
}

static void pass_down(struct builder *b, int root_node)
{
    const struct topology *topo = &b->topo;
    struct leader_tree members = leader_tree_of(topo, root_node, topo->local);
    int round = round_of(topo, root_node, topo->node);
    int member = topo->node == root_node ? 0 : 1 + round - members.first - (round > members.own);
    struct region data = whole_output(b);
    struct tree tree;

    tree_init(&tree, member, members.size, b->radix);
    if (member > 0) {
        plan_recv(b, tree_rank(topo, &members, tree.parent), data);
        plan_fence(b);
    }
    for (int i = 0; i < tree.child_count; i++) {
        plan_pace(b, data.bytes);
        plan_send(b, tree_rank(topo, &members, tree.children[i].root), data);
    }
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    int root_node = node_of(topo, b->shape->root);
    bool at_root = topo->node == root_node;
    int source = at_root ? local_of(topo, b->shape->root) : leader_for(topo, root_node);

    if (!at_root && topo->local == source)
        pass_down(b, root_node);
    plan_node(b, BROADCAST, source, NOTHING, whole_output(b));
    if (at_root && topo->local < leader_count(topo))
        pass_down(b, root_node);
}

const struct method broadcast_multiport = {.build = build, .has_radix = true, .lacks_rails = true};
