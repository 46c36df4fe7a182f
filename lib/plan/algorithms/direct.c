/* Direct allreduce and reduce: each node reduces one share of the message, which the n - 1 others
 * send it in one round, and hands out the result in a second. A node sends 2 (n - 1) / n of the
 * message at most. Wins for large messages on a few nodes whose number is not a power of two. */
#include "plan/rails.h"
#include "plan/table.h"

static struct region share(const struct builder *b, const struct group *group,
                           struct item_slice whole, int member)
{
    return slice_region(b, whole, span_part(whole.span, wrap(member, group->size), group->size));
}

void exchange_and_reduce(struct builder *b, const struct group *group, struct item_slice from,
                         bool in_shares, struct region to)
{
    int self = group->self;
    struct region own = in_shares ? share(b, group, from, self) : from.region;
    struct region slots = plan_scratch(b, (size_t)(group->size - 1) * own.bytes);
    size_t traffic = slots.bytes + (in_shares ? from.region.bytes : slots.bytes);

    for (int distance = 1; distance < group->size; distance++) {
        plan_recv(b, group_rank(group, self - distance),
                  region_slot(slots, distance - 1, own.bytes));
        plan_send(b, group_rank(group, self + distance),
                  in_shares ? share(b, group, from, self + distance) : own);
        if (window_ends(distance - 1, traffic))
            plan_fence(b);
    }
    plan_fence(b);
    for (int member = 0; member < group->size; member++) {
        int distance = wrap(self - member, group->size);

        plan_list(b, distance == 0 ? own : region_slot(slots, distance - 1, own.bytes));
    }
    plan_reduce(b, to);
}

static void allreduce_across(struct builder *b, const struct group *group, struct item_slice from,
                             struct item_slice to)
{
    int self = group->self;
    struct region own = share(b, group, to, self);

    exchange_and_reduce(b, group, from, true, own);
    for (int distance = 1; distance < group->size; distance++) {
        plan_recv(b, group_rank(group, self - distance), share(b, group, to, self - distance));
        plan_send(b, group_rank(group, self + distance), own);
        if (window_ends(distance - 1, to.region.bytes + (size_t)group->size * own.bytes))
            plan_fence(b);
    }
}

static void reduce_across(struct builder *b, const struct group *group, int root,
                          struct item_slice from, struct item_slice to)
{
    struct region own = share(b, group, to, group->self);

    exchange_and_reduce(b, group, from, true, own);
    if (group->self != root) {
        plan_send(b, group_rank(group, root), own);
        return;
    }
    for (int distance = 1; distance < group->size; distance++) {
        struct region part = share(b, group, to, root + distance);

        plan_pace(b, part.bytes);
        plan_recv(b, group_rank(group, root + distance), part);
    }
}

static void build_allreduce(struct builder *b)
{
    allreduce_in_rails(b, allreduce_across, whole_output(b));
}

static void build_reduce(struct builder *b)
{
    reduce_in_rails(b, reduce_across);
}

/* Each share may be rounded up by a unit. */
static struct footprint footprint(const struct builder *b)
{
    return (struct footprint){b->shape->collective == ALLREDUCE ? 1 : 2, (size_t)b->topo.nodes + 1};
}

const struct method allreduce_direct = {.build = build_allreduce, .scratch_for = footprint};
const struct method reduce_direct = {.build = build_reduce, .scratch_for = footprint};
