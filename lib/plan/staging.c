/* Computes where staged blocks lie in scratch, and copies them in and out. */
#include "plan/staging.h"

/* The bytes of the first `distance` nodes from `origin`. */
static size_t rotated_offset(const struct builder *b, int origin, int distance)
{
    const struct topology *topo = &b->topo;
    int node = origin + distance;
    size_t lap = node >= topo->nodes ? item_offset(b, b->items) : 0;

    return lap + item_offset(b, (size_t)node_position(topo, wrap(node, topo->nodes))) -
           item_offset(b, (size_t)node_position(topo, origin));
}

struct rotated_blocks rotated_scratch(struct builder *b, int origin, int first, int end)
{
    size_t bytes = rotated_offset(b, origin, end) - rotated_offset(b, origin, first);

    return (struct rotated_blocks){plan_scratch(b, bytes), origin, first};
}

struct region rotated_nodes(const struct builder *b, const struct rotated_blocks *rotated,
                            int first, int end)
{
    size_t start = rotated_offset(b, rotated->origin, first);

    return region_part(rotated->region, start - rotated_offset(b, rotated->origin, rotated->first),
                       rotated_offset(b, rotated->origin, end) - start);
}

/* One rank's part of `blocks`, which are those of `node`. */
static struct region member_block(const struct builder *b, struct region blocks, int node,
                                  int local)
{
    size_t first = (size_t)node_position(&b->topo, node);
    size_t start = item_offset(b, first + (size_t)local);

    return region_part(blocks, start - item_offset(b, first),
                       item_offset(b, first + (size_t)local + 1) - start);
}

void rotated_list_locals(struct builder *b, const struct rotated_blocks *rotated)
{
    for (int local = 0; local < b->topo.locals; local++)
        plan_list(b, member_block(b, rotated->region, b->topo.node, local));
}

void rotated_copy(struct builder *b, const struct rotated_blocks *rotated, int first)
{
    const struct topology *topo = &b->topo;
    bool to_output = collective_is(b->shape->collective, SPLIT_OUTPUT);

    for (int distance = first; distance < topo->nodes; distance++) {
        int node = wrap(rotated->origin + distance, topo->nodes);
        struct region blocks = rotated_nodes(b, rotated, distance, distance + 1);

        for (int local = 0; local < node_size(topo, node); local++) {
            struct region staged = member_block(b, blocks, node, local);
            int rank = node_member(topo, node, local);

            if (to_output)
                plan_copy(b, staged, output_block(b, rank));
            else
                plan_copy(b, input_block(b, rank), staged);
        }
    }
}

void alltoall_within_node(struct builder *b)
{
    const struct topology *topo = &b->topo;

    for (int local = 0; local < topo->locals; local++)
        plan_list(b, input_block(b, node_member(topo, topo->node, local)));
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, output_block(b, node_member(topo, topo->node, local)));
    plan_node(b, b->shape->collective, 0, NOTHING, NOTHING);
}

struct region input_by_node(struct builder *b)
{
    const struct topology *topo = &b->topo;

    if (!nodes_interleave(topo))
        return whole_input(b);

    struct region sorted = plan_scratch(b, item_offset(b, b->items));
    for (int position = 0; position < topo->size; position++)
        plan_copy(b, input_block(b, rank_at(topo, position)),
                  region_slot(sorted, position, b->item_bytes));
    return sorted;
}

struct region blocks_for_node(const struct builder *b, struct region input, int node)
{
    return region_part(input, (size_t)node_position(&b->topo, node) * b->item_bytes,
                       (size_t)node_size(&b->topo, node) * b->item_bytes);
}

size_t node_block_bytes(const struct builder *b, int from_node, int to_node)
{
    return (size_t)node_size(&b->topo, from_node) * (size_t)node_size(&b->topo, to_node) *
           b->item_bytes;
}

struct region received_scratch(struct builder *b)
{
    return plan_scratch(b, (size_t)b->topo.locals * item_offset(b, b->items));
}

struct region received_node_block(const struct builder *b, struct region received, int from_node)
{
    size_t row_bytes = (size_t)b->topo.locals * b->item_bytes;

    return region_part(received, (size_t)node_position(&b->topo, from_node) * row_bytes,
                       node_block_bytes(b, from_node, b->topo.node));
}

void copy_received(struct builder *b, struct region received)
{
    const struct topology *topo = &b->topo;

    for (int position = 0; position < topo->size; position++) {
        struct region row = region_slot(received, position, (size_t)topo->locals * b->item_bytes);

        plan_copy(b, region_slot(row, topo->local, b->item_bytes),
                  output_block(b, rank_at(topo, position)));
    }
}
