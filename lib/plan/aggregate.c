/* Lays out, sends and receives the messages that aggregate small blocks. */
#include "plan/aggregate.h"

void aggregates_start(struct builder *b)
{
    const struct topology *topo = &b->topo;
    size_t blocks = (size_t)topo->size;

    /* In an alltoall a rank is also a relay, for a few more blocks if the nodes are uneven. */
    if (!collective_is(b->shape->collective, FROM_ROOT | TO_ROOT))
        blocks += (size_t)topo->size + (size_t)topo->nodes * (size_t)topo->largest_node;

    size_t each = max_size(MEMORY_LIMIT / 2 / blocks, HEADER_ENTRY_BYTES) - HEADER_ENTRY_BYTES;
    b->min_direct_bytes = min_size(b->scale->aggregate_bytes, each) + 1;
}

size_t aggregate_capacity(const struct builder *b, int ranks)
{
    return (size_t)ranks * (HEADER_ENTRY_BYTES + b->min_direct_bytes - 1);
}

static bool is_relay(const struct builder *b, const struct aggregate *aggregate)
{
    return aggregate->node == b->topo.node;
}

/* Returns the block of the node's rank `local`. On a relay, only the size of the region is
 * meaningful. */
static struct region member_block(const struct builder *b, const struct aggregate *aggregate,
                                  int local)
{
    const struct shape *shape = b->shape;
    int member = node_member(&b->topo, aggregate->node, local);
    size_t width = (size_t)counts_per_rank(shape, b->topo.size);

    if (!is_relay(b, aggregate))
        return collective_is(shape->collective, FROM_ROOT) ? input_block(b, member)
                                                           : output_block(b, member);
    const size_t *sizes =
        local == b->topo.local ? own_counts(shape) : shape->node_counts + (size_t)local * width;
    return (struct region){AREA_SCRATCH, member, 0, sizes[width > 1 ? aggregate->rank : 0]};
}

static int member_count(const struct builder *b, const struct aggregate *aggregate)
{
    return node_size(&b->topo, aggregate->node);
}

bool aggregate_has_data(const struct builder *b, const struct aggregate *aggregate)
{
    for (int local = 0; local < member_count(b, aggregate); local++)
        if (if_aggregated(b, member_block(b, aggregate, local)).bytes > 0)
            return true;
    return false;
}

static struct region header_of(const struct builder *b, const struct aggregate *aggregate)
{
    return region_part(aggregate->space, 0,
                       (size_t)member_count(b, aggregate) * HEADER_ENTRY_BYTES);
}

static struct region next_part(const struct builder *b, struct region last, struct region block)
{
    return region_part(last, last.bytes, if_aggregated(b, block).bytes);
}

/* Lists the header's entries, and returns the whole message. */
static struct region list_header(struct builder *b, const struct aggregate *aggregate)
{
    struct region message = header_of(b, aggregate);

    for (int local = 0; local < member_count(b, aggregate); local++) {
        struct region block = member_block(b, aggregate, local);

        plan_list(b, block);
        message.bytes += if_aggregated(b, block).bytes;
    }
    return message;
}

static int other_end(const struct builder *b, const struct aggregate *aggregate)
{
    const struct topology *topo = &b->topo;

    if (is_relay(b, aggregate))
        return aggregate->rank;
    return node_member(topo, aggregate->node, relay_for(topo, aggregate->node, aggregate->rank));
}

void aggregate_send(struct builder *b, const struct aggregate *aggregate)
{
    plan_send(b, other_end(b, aggregate), list_header(b, aggregate));
    plan_header(b, aggregate->space);
}

void aggregate_recv(struct builder *b, const struct aggregate *aggregate)
{
    plan_recv(b, other_end(b, aggregate), list_header(b, aggregate));
    plan_header(b, aggregate->space);
}

void aggregate_list(struct builder *b, const struct aggregate *aggregate)
{
    struct region part = header_of(b, aggregate);

    for (int local = 0; local < member_count(b, aggregate); local++) {
        part = next_part(b, part, member_block(b, aggregate, local));
        plan_list(b, part);
    }
}

void aggregate_copy(struct builder *b, const struct aggregate *aggregate)
{
    struct region part = header_of(b, aggregate);

    for (int local = 0; local < member_count(b, aggregate); local++) {
        struct region block = if_aggregated(b, member_block(b, aggregate, local));

        part = next_part(b, part, block);
        if (collective_is(b->shape->collective, SPLIT_OUTPUT))
            plan_copy(b, part, block);
        else
            plan_copy(b, block, part);
    }
}

struct aggregate aggregate_with(const struct builder *b, struct region spaces, int node)
{
    const struct topology *topo = &b->topo;

    return (struct aggregate){node, topo->rank,
                              region_part(spaces, aggregate_capacity(b, node_position(topo, node)),
                                          aggregate_capacity(b, node_size(topo, node)))};
}
