/* Dissemination barrier: one rank of each node signals k - 1 others in each of ceil(log_k n)
 * rounds, between two barriers within the node. */
#include "plan/table.h"

static void disseminate(struct builder *b, const struct group *group)
{
    for (int stride = 1; stride < group->size; stride *= b->radix) {
        int end = min_int(stride * b->radix, group->size);

        for (int distance = stride; distance < end; distance += stride) {
            plan_recv(b, group_rank(group, group->self - distance), NOTHING);
            plan_send(b, group_rank(group, group->self + distance), NOTHING);
        }
        plan_fence(b);
    }
}

static void build(struct builder *b)
{
    struct group leaders = group_across_nodes(&b->topo, 0, 0);

    plan_node(b, BARRIER, 0, NOTHING, NOTHING);
    if (b->topo.local == 0)
        disseminate(b, &leaders);
    if (leaders.size > 1)
        plan_node(b, BARRIER, 0, NOTHING, NOTHING);
}

const struct method barrier_dissemination = {.build = build, .has_radix = true};
