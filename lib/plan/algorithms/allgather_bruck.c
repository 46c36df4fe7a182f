/* Bruck's allgather: one rank of each node gathers its blocks, and in ceil(log_k n) rounds sends
 * all that it has so far to k - 1 others. Every rank copies the result once more, out of scratch.
 * Wins while latency rules. */
#include "plan/staging.h"
#include "plan/table.h"

static void exchange(struct builder *b, const struct group *group,
                     const struct rotated_blocks *rotated)
{
    for (int known = 1; known < group->size; known *= b->radix) {
        int end = min_int(known * b->radix, group->size);

        for (int distance = known; distance < end; distance += known) {
            int count = min_int(known, group->size - distance);

            plan_recv(b, group_rank(group, group->self + distance),
                      rotated_nodes(b, rotated, distance, distance + count));
            plan_send(b, group_rank(group, group->self - distance),
                      rotated_nodes(b, rotated, 0, count));
        }
        plan_fence(b);
    }
}

static void build(struct builder *b)
{
    struct group leaders = group_across_nodes(&b->topo, 0, 0);
    struct rotated_blocks rotated = rotated_scratch(b, b->topo.node, 0, b->topo.nodes);
    bool is_leader = b->topo.local == 0;

    if (is_leader)
        rotated_list_locals(b, &rotated);
    plan_node(b, b->shape->collective == ALLGATHER ? GATHER : GATHERV, 0, whole_input(b), NOTHING);
    if (is_leader)
        exchange(b, &leaders, &rotated);
    plan_node(b, BROADCAST, 0, NOTHING, rotated.region);
    rotated_copy(b, &rotated, 0);
}

const struct method allgather_bruck = {.build = build, .scratch = {.copies = 1}, .has_radix = true};
