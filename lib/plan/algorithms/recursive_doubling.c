/* Recursive doubling: ceil(log2 n) rounds that each exchange the whole message, neighbours first.
 * Wins while latency rules. A reduce-scatter reduces everything and keeps its own block.
 *
 * Where the upper half of a subgroup is short, each of its members serves several of the lower half
 * through a tree. That keeps the order of T, and adds O(log n) rounds in all. */
#include "plan/rails.h"
#include "plan/table.h"

enum { SERVING_RADIX = 4 };

/* The members from `first`: a lower half of `width`, and an upper half of `upper`. */
struct halves {
    int first, width, upper;
};

/* Swaps the halves' results. The tree of the upper member `column` has that member as its root,
 * and then every lower member whose index is `column` modulo the upper half's size. */
static void swap_halves(struct builder *b, const struct group *group, struct halves halves,
                        struct region ours, struct region theirs)
{
    int index = group->self - halves.first;
    bool is_lower = index < halves.width;
    int column = is_lower ? index % halves.upper : index - halves.width;
    int upper_member = halves.first + halves.width + column;
    int before_lower = halves.first + column - halves.upper;
    int served = (halves.width - column + halves.upper - 1) / halves.upper;
    struct tree tree;

    tree_init(&tree, is_lower ? 1 + index / halves.upper : 0, 1 + served, SERVING_RADIX);
    if (is_lower) {
        int parent = tree.parent == 0 ? upper_member : before_lower + tree.parent * halves.upper;

        plan_recv(b, group_rank(group, parent), theirs);
        if (index == column)
            plan_send(b, group_rank(group, upper_member), ours);
        plan_fence(b);
    } else {
        plan_recv(b, group_rank(group, halves.first + column), theirs);
    }
    for (int i = 0; i < tree.child_count; i++) {
        plan_pace(b, ours.bytes);
        plan_send(b, group_rank(group, before_lower + tree.children[i].root * halves.upper),
                  is_lower ? theirs : ours);
    }
    plan_fence(b);
}

static void across(struct builder *b, const struct group *group, struct item_slice from,
                   struct item_slice to)
{
    struct region ours = from.region;
    struct region theirs = plan_scratch(b, ours.bytes);

    for (int width = 1; width < group->size; width *= 2) {
        int first = group->self & -(2 * width);
        struct halves halves = {first, width, min_int(width, group->size - first - width)};

        if (halves.upper <= 0)
            continue;
        swap_halves(b, group, halves, ours, theirs);
        plan_combine(b, ours, theirs, group->self < first + width, to.region);
        ours = to.region;
    }
    plan_copy(b, ours, to.region);
}

static void build_allreduce(struct builder *b)
{
    allreduce_in_rails(b, across, whole_output(b));
}

static void build_reduce_scatter(struct builder *b)
{
    struct region all = plan_scratch(b, whole_input(b).bytes);
    struct region own = input_block(b, b->topo.rank);

    allreduce_in_rails(b, across, all);
    plan_copy(b, region_part(all, own.offset, own.bytes), whole_output(b));
}

const struct method allreduce_doubling = {.build = build_allreduce,
                                          .scratch = {.copies = 1, .units = 1}};
const struct method reduce_scatter_doubling = {.build = build_reduce_scatter,
                                               .scratch = {.copies = 2, .units = 1}};
