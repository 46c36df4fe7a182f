/* K-nomial reduce: ceil(log_k n) rounds, in which the root receives the whole message k - 1 times.
 * Each node sends it once, the least that can be. Wins while latency rules, and on few nodes.
 *
 * The tree is T itself and not one turned to the root, which would change the order. Instead, a
 * subgroup's result collects at the root if the subgroup holds it, and otherwise at its first
 * member. */
#include "plan/rails.h"
#include "plan/table.h"

static int collector(int first, int width, int root)
{
    return root >= first && root < first + width ? root : first;
}

void knomial_reduce(struct builder *b, const struct group *group, int root, int radix,
                    struct region from, struct region to)
{
    size_t scratch_top = b->scratch_top;

    for (int width = 1; width < group->size; width *= radix) {
        int first = group->self - group->self % (width * radix);
        int end = min_int(first + width * radix, group->size);
        int parent = collector(first, width * radix, root);

        if (parent != group->self) {
            plan_send(b, group_rank(group, parent), from);
            plan_fence(b);
            return;
        }
        if (end - first <= width)
            continue;
        for (int subgroup = first; subgroup < end; subgroup += width) {
            int child = collector(subgroup, width, root);
            struct region operand = child == group->self ? from : plan_scratch(b, from.bytes);

            if (child != group->self)
                plan_recv(b, group_rank(group, child), operand);
            plan_list(b, operand);
        }
        plan_fence(b);
        plan_reduce(b, to);
        from = to;
        b->scratch_top = scratch_top;
    }
    plan_copy(b, from, to);
}

static void across(struct builder *b, const struct group *group, int root, struct item_slice from,
                   struct item_slice to)
{
    knomial_reduce(b, group, root, b->radix, from.region, to.region);
}

static void build(struct builder *b)
{
    reduce_in_rails(b, across);
}

static struct footprint footprint(const struct builder *b)
{
    return (struct footprint){.copies = max_size((size_t)min_int(b->radix, b->topo.nodes), 2)};
}

const struct method reduce_knomial = {.build = build, .scratch_for = footprint, .has_radix = true};
