/* Chain broadcast: n - 1 hops, and no node sends or receives the message more than once. Wins when
 * there are several segments for each node, since the executor overlaps them. */
#include "plan/rails.h"
#include "plan/table.h"

static void across(struct builder *b, const struct group *group, int root, struct item_slice data)
{
    if (group->self != root) {
        plan_recv(b, group_rank(group, group->self - 1), data.region);
        plan_fence(b);
    }
    if (wrap(group->self + 1, group->size) != root)
        plan_send(b, group_rank(group, group->self + 1), data.region);
}

static void build(struct builder *b)
{
    broadcast_in_rails(b, across);
}

const struct method broadcast_chain = {.build = build};
