/* Regrouped alltoall: a node gathers all its blocks for a remote rank at one of its own, which
 * sends them as one message. A rank has about n - 1 messages each way, and the data is copied
 * within the sending node only. Wins for blocks of a few KiB on nodes of several ranks. */
#include "plan/staging.h"
#include "plan/table.h"

/* Gathers and sends the blocks for the ranks of `node` from local rank `first` on. Each rank of
 * this node handles one of them. */
static void send_batch(struct builder *b, int node, int first)
{
    const struct topology *topo = &b->topo;
    int count = min_int(node_size(topo, node) - first, topo->locals);
    size_t bytes = topo->local < count ? b->item_bytes : 0;
    struct region message = plan_scratch(b, (size_t)topo->locals * bytes);

    for (int local = 0; local < topo->locals; local++)
        plan_list(b,
                  local < count ? input_block(b, node_member(topo, node, first + local)) : NOTHING);
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, region_slot(message, local, bytes));
    plan_node(b, count == topo->locals ? ALLTOALL : ALLTOALLV, 0, NOTHING, NOTHING);
    if (topo->local < count)
        plan_send(b, node_member(topo, node, first + topo->local), message);
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    bool is_staged = b->shape->in_place || nodes_interleave(topo);
    struct rotated_blocks rotated = rotated_scratch(b, topo->node, 1, is_staged ? topo->nodes : 1);

    for (int distance = 1; distance < topo->nodes; distance++) {
        int node = wrap(topo->node + distance, topo->nodes);

        plan_recv(b, node_member(topo, node, topo->local % node_size(topo, node)),
                  is_staged ? rotated_nodes(b, &rotated, distance, distance + 1)
                            : blocks_for_node(b, whole_output(b), node));
    }
    for (int distance = 1; distance < topo->nodes; distance++) {
        int node = wrap(topo->node + distance, topo->nodes);

        for (int first = 0; first < node_size(topo, node); first += topo->locals)
            send_batch(b, node, first);
    }
    alltoall_within_node(b);
    plan_fence(b);
    if (is_staged)
        rotated_copy(b, &rotated, 1);
}

/* Scratch holds what arrives and what is sent. The last batch for each node may be short. */
static struct footprint footprint(const struct builder *b)
{
    const struct topology *topo = &b->topo;
    size_t spare = topo->smallest_node < topo->largest_node ? (size_t)topo->largest_node : 0;

    return (struct footprint){.copies = 2 * (size_t)topo->size + (size_t)topo->nodes * spare};
}

const struct method alltoall_regrouped = {.build = build, .scratch_for = footprint};
