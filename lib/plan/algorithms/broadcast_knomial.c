/* K-nomial broadcast: ceil(log_k n) rounds, in which the root sends the whole message k - 1 times.
 * Wins while latency rules, and on two nodes always. */
#include "plan/rails.h"
#include "plan/table.h"

void knomial_broadcast(struct builder *b, const struct group *group, int root, int radix,
                       struct region data)
{
    struct tree tree;

    tree_init(&tree, wrap(group->self - root, group->size), group->size, radix);
    if (group->self != root) {
        plan_recv(b, group_rank(group, root + tree.parent), data);
        plan_fence(b);
    }
    for (int i = 0; i < tree.child_count; i++) {
        plan_pace(b, data.bytes);
        plan_send(b, group_rank(group, root + tree.children[i].root), data);
    }
}

static void across(struct builder *b, const struct group *group, int root, struct item_slice data)
{
    knomial_broadcast(b, group, root, b->radix, data.region);
}

static void build(struct builder *b)
{
    broadcast_in_rails(b, across);
}

const struct method broadcast_knomial = {.build = build, .has_radix = true};
