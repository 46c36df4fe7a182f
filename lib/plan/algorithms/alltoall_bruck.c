/* Bruck's alltoall: one rank of each node gathers its ranks' inputs, and in each of ceil(log2 n)
 * rounds passes half of its node blocks on in one message. Wins for tiny blocks on many nodes.
 *
 * A node block is numbered by the whole distance that it has to go, and takes one hop for each set
 * bit of that number, the lowest first. */
#include "plan/staging.h"
#include "plan/table.h"

struct bruck_scratch {
    struct region inputs;  /* of the node's ranks */
    struct region waiting; /* a slot for each number */
    struct region received;
    size_t slot_bytes;
};

/* Returns where a node block lies on this node once it has taken its hops below `bit`. There is at
 * least one such hop. */
static struct region node_block_here(const struct builder *b, const struct bruck_scratch *scratch,
                                     int number, int bit)
{
    const struct topology *topo = &b->topo;
    int source = wrap(topo->node - (number & (bit - 1)), topo->nodes);

    if (number < bit)
        return received_node_block(b, scratch->received, source);
    return region_part(scratch->waiting, (size_t)number * scratch->slot_bytes,
                       node_block_bytes(b, source, wrap(source + number, topo->nodes)));
}

/* Puts this node's node block for `node` together at the start of `to`, and returns its size. */
static size_t pack_own(struct builder *b, const struct bruck_scratch *scratch, int node,
                       struct region to)
{
    size_t input_bytes = item_offset(b, b->items);

    for (int local = 0; local < b->topo.locals; local++) {
        struct region row =
            blocks_for_node(b, region_slot(scratch->inputs, local, input_bytes), node);

        plan_copy(b, row, region_slot(to, local, row.bytes));
    }
    return node_block_bytes(b, b->topo.node, node);
}

/* Fills `message` with the node blocks that take the hop `bit`. Returns the part that it used. */
static struct region pack(struct builder *b, const struct bruck_scratch *scratch, int bit,
                          struct region message)
{
    size_t used = 0;

    for (int number = bit; number < b->topo.nodes; number = (number + 1) | bit) {
        if (lowest_bit(number) == bit) {
            int node = wrap(b->topo.node + number, b->topo.nodes);

            used += pack_own(b, scratch, node, region_part(message, used, 0));
        } else {
            struct region node_block = node_block_here(b, scratch, number, bit);

            plan_copy(b, node_block, region_part(message, used, node_block.bytes));
            used += node_block.bytes;
        }
    }
    return region_part(message, 0, used);
}

static void hop(struct builder *b, const struct bruck_scratch *scratch, int bit,
                struct region outgoing, struct region incoming)
{
    struct group leaders = group_across_nodes(&b->topo, 0, 0);
    size_t used = 0;

    incoming.bytes = 0;
    for (int number = bit; number < leaders.size; number = (number + 1) | bit)
        incoming.bytes += node_block_here(b, scratch, number, 2 * bit).bytes;
    plan_recv(b, group_rank(&leaders, leaders.self - bit), incoming);
    plan_send(b, group_rank(&leaders, leaders.self + bit), pack(b, scratch, bit, outgoing));
    plan_fence(b);
    for (int number = bit; number < leaders.size; number = (number + 1) | bit) {
        struct region node_block = node_block_here(b, scratch, number, 2 * bit);

        plan_copy(b, region_part(incoming, used, node_block.bytes), node_block);
        used += node_block.bytes;
    }
}

static void lead(struct builder *b, struct region input, struct region received)
{
    const struct topology *topo = &b->topo;
    size_t slot_bytes = (size_t)topo->largest_node * (size_t)topo->largest_node * b->item_bytes;
    struct bruck_scratch scratch = {.received = received, .slot_bytes = slot_bytes};
    struct region outgoing = plan_scratch(b, (size_t)(topo->nodes / 2) * slot_bytes);
    struct region incoming = plan_scratch(b, outgoing.bytes);

    scratch.inputs = plan_scratch(b, received.bytes);
    scratch.waiting = plan_scratch(b, (size_t)topo->nodes * slot_bytes);
    for (int local = 0; local < topo->locals; local++)
        plan_list(b, region_slot(scratch.inputs, local, input.bytes));
    plan_node(b, GATHER, 0, input, NOTHING);
    pack_own(b, &scratch, topo->node, received_node_block(b, received, topo->node));
    for (int bit = 1; bit < topo->nodes; bit *= 2)
        hop(b, &scratch, bit, outgoing, incoming);
}

static void build(struct builder *b)
{
    struct region received = received_scratch(b);
    struct region input = input_by_node(b);

    if (b->topo.local == 0)
        lead(b, input, received);
    else
        plan_node(b, GATHER, 0, input, NOTHING);
    plan_node(b, BROADCAST, 0, NOTHING, received);
    copy_received(b, received);
}

/* The sorted input, the node's inputs and what is received; then the slots and two messages. */
static struct footprint footprint(const struct builder *b)
{
    size_t largest = (size_t)b->topo.largest_node;

    return (struct footprint){.copies = (size_t)b->topo.size * (1 + 2 * largest) +
                                        2 * (size_t)b->topo.nodes * largest * largest};
}

const struct method alltoall_bruck = {.build = build, .scratch_for = footprint};
