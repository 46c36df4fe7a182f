/* Recursive halving: log2 n rounds, neighbours first, in each of which a node gives away half of
 * what it holds. Doubling back makes an allreduce, in which a node sends the message about twice.
 * Wins for large messages on many nodes, or on a power of two.
 *
 * Other numbers of nodes split into subgroups by their binary digits, the largest first. Each
 * subgroup halves on its own, takes in the result of those after it and passes the total to the one
 * before, which is the order of T. The first subgroup ends up with the result. */
#include "plan/rails.h"
#include "plan/table.h"

struct subgroup {
    const struct group *group;
    struct span span;
    int first, width, index;
    int previous_width, next_width; /* 0 if there is no such subgroup */
};

static struct subgroup subgroup_of(const struct group *group, struct span span)
{
    int width = highest_bit(group->size ^ group->self);
    int first = group->self & -width;

    return (struct subgroup){.group = group,
                             .span = span,
                             .first = first,
                             .width = width,
                             .index = group->self - first,
                             .previous_width = lowest_bit(first),
                             .next_width = highest_bit(group->size - first - width)};
}

/* The rank at `index`, which may lie in a subgroup before or after. */
static int peer_at(const struct subgroup *subgroup, int index)
{
    return group_rank(subgroup->group, subgroup->first + index);
}

/* What the member at `index` holds once `width` members have halved. */
static struct span held(const struct subgroup *subgroup, int index, int width)
{
    struct span span = subgroup->span;

    for (int bit = 1; bit < width; bit *= 2)
        span = span_part(span, (index & bit) != 0, 2);
    return span;
}

/* A subgroup's result reaches a wider subgroup by a tree that splits it MAX_RADIX ways at each
 * level. */
static int next_level(int level, int width)
{
    return min_int(level * MAX_RADIX, width);
}

/* Sends on the parts of `data`, which `index` holds at `level`, to the subgroup that starts at
 * `start`. */
static void split_down(struct builder *b, const struct subgroup *subgroup, struct item_slice data,
                       int start, int index, int level, int width)
{
    int finer = next_level(level, width);

    for (int target = index; target < finer; target += level)
        if (start + target != subgroup->index)
            plan_send(b, peer_at(subgroup, start + target),
                      slice_region(b, data, held(subgroup, target, finer)));
    plan_fence(b);
}

/* Receives this member's part of the next subgroup's result into `incoming`. */
static void take_in_next(struct builder *b, const struct subgroup *subgroup,
                         struct item_slice incoming)
{
    int index = subgroup->index;
    int coarser = subgroup->next_width;
    int level = next_level(coarser, subgroup->width);

    while (index >= level) {
        coarser = level;
        level = next_level(level, subgroup->width);
    }
    plan_recv(b,
              peer_at(subgroup,
                      index % coarser + (coarser == subgroup->next_width ? subgroup->width : 0)),
              slice_region(b, incoming, held(subgroup, index, level)));
    plan_fence(b);
    for (; level < subgroup->width; level = next_level(level, subgroup->width))
        split_down(b, subgroup, incoming, 0, index, level, subgroup->width);
}

/* Returns what this member holds in the end: a part of `work`, or of `from` if it is alone. */
static struct item_slice halve(struct builder *b, const struct subgroup *subgroup,
                               struct item_slice from, struct item_slice work)
{
    int index = subgroup->index;
    struct item_slice incoming =
        slice_scratch(b, held(subgroup, index, min_int(subgroup->width, 2)));
    struct item_slice ours = from;

    for (int bit = 1; bit < subgroup->width; bit *= 2) {
        bool is_upper = (index & bit) != 0;
        struct span kept = span_part(ours.span, is_upper, 2);
        struct region theirs = slice_region(b, incoming, kept);

        plan_recv(b, peer_at(subgroup, index ^ bit), theirs);
        plan_send(b, peer_at(subgroup, index ^ bit),
                  slice_region(b, ours, span_part(ours.span, !is_upper, 2)));
        plan_fence(b);
        plan_combine(b, slice_region(b, ours, kept), theirs, !is_upper,
                     slice_region(b, work, kept));
        ours = slice_part(b, work, kept);
    }
    if (subgroup->next_width) {
        take_in_next(b, subgroup, incoming);
        plan_combine(b, ours.region, slice_region(b, incoming, ours.span), true, ours.region);
    }
    if (subgroup->previous_width)
        split_down(b, subgroup, ours, -subgroup->previous_width, index, subgroup->width,
                   subgroup->previous_width);
    return ours;
}

static void allreduce_across(struct builder *b, const struct group *group, struct item_slice from,
                             struct item_slice to)
{
    struct subgroup subgroup = subgroup_of(group, from.span);
    struct item_slice ours = halve(b, &subgroup, from, to);
    int index = subgroup.index;

    if (subgroup.previous_width)
        plan_recv(b, peer_at(&subgroup, index - subgroup.previous_width),
                  slice_region(b, to, ours.span));
    else
        plan_copy(b, ours.region, slice_region(b, to, ours.span));
    for (int width = subgroup.width; width > 0; width /= 2) {
        struct region own = slice_region(b, to, held(&subgroup, index, width));
        int partner = index ^ (width / 2);

        plan_fence(b);
        if (width > 1) {
            plan_recv(b, peer_at(&subgroup, partner),
                      slice_region(b, to, held(&subgroup, partner, width)));
            plan_send(b, peer_at(&subgroup, partner), own);
        }
        if (width == subgroup.next_width && index < width)
            plan_send(b, peer_at(&subgroup, subgroup.width + index), own);
    }
}

/* The first subgroup gathers at the root, or at a stand-in that forwards to it. */
static void reduce_across(struct builder *b, const struct group *group, int root,
                          struct item_slice from, struct item_slice to)
{
    struct subgroup subgroup = subgroup_of(group, from.span);
    struct item_slice ours = halve(b, &subgroup, from, to);
    int target = root & ~highest_bit(group->size);

    if (subgroup.previous_width) {
        if (group->self == root)
            plan_recv(b, group_rank(group, target), to.region);
        return;
    }
    plan_copy(b, ours.region, slice_region(b, to, ours.span));
    for (int bit = subgroup.width / 2; bit > 0; bit /= 2) {
        int partner = subgroup.index ^ bit;

        if ((subgroup.index ^ target) & bit) {
            plan_send(b, peer_at(&subgroup, partner),
                      slice_region(b, to, held(&subgroup, subgroup.index, 2 * bit)));
            return;
        }
        plan_recv(b, peer_at(&subgroup, partner),
                  slice_region(b, to, held(&subgroup, partner, 2 * bit)));
        plan_fence(b);
    }
    if (target != root)
        plan_send(b, group_rank(group, root), to.region);
}

static void build_allreduce(struct builder *b)
{
    allreduce_in_rails(b, allreduce_across, whole_output(b));
}

static void build_reduce(struct builder *b)
{
    reduce_in_rails(b, reduce_across);
}

/* The rank that ends up with this rank's block of a reduce-scatter. */
static int final_holder(const struct builder *b, const struct rail *rail)
{
    size_t item = (size_t)b->topo.rank;
    int rail_index = span_part_of((struct span){0, b->items}, item, rail->count);
    struct group group = group_across_nodes(&b->topo, rail_index, 0);
    struct span span = rail_span(b, rail, rail_index);
    int index = 0;

    for (int bit = 1; bit < highest_bit(group.size); bit *= 2) {
        int half = span_part_of(span, item, 2);

        index += half * bit;
        span = span_part(span, half, 2);
    }
    return group_rank(&group, index);
}

static void build_reduce_scatter(struct builder *b)
{
    struct rail rail = rail_of(b);
    struct item_slice work = slice_scratch(b, rail.span);
    struct item_slice ours = rail_reduce(b, &rail, work);
    struct subgroup subgroup = subgroup_of(&rail.group, rail.span);
    int holder = final_holder(b, &rail);

    if (rail.active)
        ours = halve(b, &subgroup, ours, work);
    if (holder != b->topo.rank)
        plan_recv(b, holder, whole_output(b));
    if (!rail.active || subgroup.previous_width)
        return;
    for (size_t item = ours.span.first; item < ours.span.end; item++) {
        struct region result = slice_region(b, ours, (struct span){item, item + 1});

        if ((int)item == b->topo.rank)
            plan_copy(b, result, whole_output(b));
        else
            plan_send(b, (int)item, result);
    }
}

const struct method allreduce_halving = {.build = build_allreduce,
                                         .scratch = {.copies = 1, .units = 1}};
const struct method reduce_halving = {.build = build_reduce, .scratch = {.copies = 2, .units = 1}};
const struct method reduce_scatter_halving = {.build = build_reduce_scatter,
                                              .scratch = {.copies = 2, .units = 1}};
