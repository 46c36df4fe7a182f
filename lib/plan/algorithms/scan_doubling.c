/* Recursive doubling scan and exscan: ceil(log2 n) rounds of the whole message between the last
 * ranks of the nodes. It serves all sizes, as the executor overlaps segments.
 *
 * T(0, r + 1) nests to the right: one subgroup of nodes for each binary digit of this node's
 * number, the largest outermost, and then this node's ranks. So a rank needs those subgroups'
 * results apart, and not their total. */
#include "plan/table.h"

/* Fills `subgroups` with the results of the subgroups before this member, the nearest first. */
static void collect_subgroups(struct builder *b, const struct group *group, struct region total,
                              struct region subgroups)
{
    struct region merged = plan_scratch(b, group->size > 2 ? total.bytes : 0);
    struct region later = plan_scratch(b, merged.bytes);
    int filled = 0;

    for (int width = 1; width < group->size; width *= 2) {
        int partner = group->self ^ width;
        bool is_upper = partner < group->self;
        /* Only members after the pair of subgroups have a use for its total. */
        bool merges = (group->self & -(2 * width)) + 2 * width < group->size;
        struct region theirs = is_upper ? region_slot(subgroups, filled++, total.bytes) : later;

        if (is_upper || merges)
            plan_recv(b, group_rank(group, partner), theirs);
        if (is_upper ? merges : partner < group->size)
            plan_send(b, group_rank(group, partner), total);
        plan_fence(b);
        if (merges) {
            plan_combine(b, total, theirs, !is_upper, merged);
            total = merged;
        }
    }
}

/* In an exscan, the node's last rank hands out the subgroups while each other rank hands its scan
 * to the next. Returns the scan of the rank before. */
static struct region shift_within_node(struct builder *b, struct region scan,
                                       struct region subgroups)
{
    int self = b->topo.local;
    int last = b->topo.locals - 1;
    struct region before = plan_scratch(b, self > 0 ? scan.bytes : 0);

    for (int local = 0; local <= last; local++)
        if (self == last)
            plan_list(b, local == last ? NOTHING : subgroups);
        else
            plan_list(b, local == self + 1 ? scan : NOTHING);
    for (int local = 0; local <= last; local++)
        if (local == last)
            plan_list(b, self == last ? NOTHING : subgroups);
        else
            plan_list(b, local == self - 1 ? before : NOTHING);
    plan_node(b, ALLTOALLV, 0, NOTHING, NOTHING);
    return before;
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    bool is_exclusive = b->shape->collective == EXSCAN;
    struct group group = group_across_nodes(topo, LAST_IN_NODE, 0);
    struct region input = whole_input(b);
    struct region output = whole_output(b);
    struct region result = input;
    int count = __builtin_popcount((unsigned)topo->node);
    struct region subgroups = plan_scratch(b, (size_t)count * input.bytes);
    int folded = 0;

    if (topo->locals > 1) {
        result = is_exclusive ? plan_scratch(b, input.bytes) : output;
        plan_node(b, SCAN, 0, input, result);
    }
    if (topo->local == topo->locals - 1)
        collect_subgroups(b, &group, result, subgroups);
    if (is_exclusive)
        result = shift_within_node(b, result, subgroups);
    else if (count > 0)
        plan_node(b, BROADCAST, topo->locals - 1, NOTHING, subgroups);
    if (is_exclusive && topo->rank == 0)
        return;
    if (is_exclusive && topo->local == 0)
        result = region_slot(subgroups, folded++, input.bytes);
    for (; folded < count; folded++) {
        plan_combine(b, result, region_slot(subgroups, folded, input.bytes), false, output);
        result = output;
    }
    plan_copy(b, result, output);
}

static struct footprint footprint(const struct builder *b)
{
    size_t subgroups = (size_t)__builtin_ctz((unsigned)highest_bit(b->topo.nodes));
    size_t merging = b->topo.nodes > 2 ? 2 : 0;
    size_t shifting = b->shape->collective == EXSCAN && b->topo.largest_node > 1 ? 2 : 0;

    return (struct footprint){.copies = max_size(subgroups + merging + shifting, 1)};
}

const struct method scan_doubling = {.build = build, .scratch_for = footprint, .lacks_rails = true};
