/* K-nomial gather and scatter: one rank of each node handles its blocks, and those of the nodes
 * below it in a tree of ceil(log_k n) levels. The root has k - 1 messages for each level, and
 * copies all blocks once more. Wins while latency rules. */
#include "plan/staging.h"
#include "plan/table.h"

/* A node's index in the tree is its distance from the root's node. */
struct tree_member {
    struct group leaders;
    struct tree tree;
    struct rotated_blocks rotated;
    int self, leader;
};

static void visit_children(struct builder *b, const struct tree_member *member,
                           void (*step)(struct builder *, int, struct region))
{
    for (int i = 0; i < member->tree.child_count; i++) {
        struct subtree child = member->tree.children[i];

        step(b, group_rank(&member->leaders, member->rotated.origin + child.root),
             rotated_nodes(b, &member->rotated, child.root, child.end));
    }
}

static int parent_rank(const struct tree_member *member)
{
    return group_rank(&member->leaders, member->rotated.origin + member->tree.parent);
}

static void within_node(struct builder *b, const struct tree_member *member)
{
    if (member->self == 0) {
        rooted_within_node(b);
        return;
    }
    if (b->topo.local == member->leader)
        rotated_list_locals(b, &member->rotated);
    if (b->shape->collective == GATHER)
        plan_node(b, GATHER, member->leader, whole_input(b), NOTHING);
    else
        plan_node(b, SCATTER, member->leader, NOTHING, whole_output(b));
}

static void gather(struct builder *b, const struct tree_member *member)
{
    visit_children(b, member, plan_recv);
    within_node(b, member);
    plan_fence(b);
    if (member->self == 0)
        rotated_copy(b, &member->rotated, 1);
    else
        plan_send(b, parent_rank(member), member->rotated.region);
}

static void scatter(struct builder *b, const struct tree_member *member)
{
    if (member->self == 0)
        rotated_copy(b, &member->rotated, 1);
    else
        plan_recv(b, parent_rank(member), member->rotated.region);
    plan_fence(b);
    visit_children(b, member, plan_send);
    within_node(b, member);
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    int root = b->shape->root;
    int origin = node_of(topo, root);
    struct tree_member member;

    member.self = wrap(topo->node - origin, topo->nodes);
    member.leader = first_rail_of(topo, topo->node, root);
    if (topo->local != member.leader) {
        within_node(b, &member);
        return;
    }
    member.leaders = group_across_nodes(topo, 0, root);
    tree_init(&member.tree, member.self, topo->nodes, b->radix);
    member.rotated =
        rotated_scratch(b, origin, member.self == 0 ? 1 : member.self, member.tree.end);
    (b->shape->collective == GATHER ? gather : scatter)(b, &member);
}

static struct footprint footprint(const struct builder *b)
{
    return (struct footprint){.copies = (size_t)b->topo.size};
}

const struct method rooted_knomial = {.build = build, .scratch_for = footprint, .has_radix = true};
