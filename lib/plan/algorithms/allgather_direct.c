/* Direct allgather: a rank sends its block to one rank of each of the n - 1 other nodes, which
 * spreads it there while the next blocks travel. A block enters a node once, and nothing is staged.
 * Wins for large blocks. */
#include "plan/table.h"

/* In a round, a node receives at most one block for each of its ranks, from the node at `distance`
 * before it. A larger node's blocks come in several batches, one in each round. */
struct round {
    int distance, batch;
};

static struct round nth_round(int index, int batches)
{
    return (struct round){1 + index / batches, index % batches};
}

/* Returns the rank whose block this node's rank `local` receives, or -1. */
static int sender_to(const struct topology *topo, struct round round, int local)
{
    int node = wrap(topo->node - round.distance, topo->nodes);
    int sender = round.batch * topo->locals + local;

    return sender < node_size(topo, node) ? node_member(topo, node, sender) : -1;
}

static struct region block_from(const struct builder *b, struct round round, int local)
{
    int sender = sender_to(&b->topo, round, local);

    return sender < 0 ? NOTHING : output_block(b, sender);
}

static void start_round(struct builder *b, struct round round)
{
    const struct topology *topo = &b->topo;
    int sender = sender_to(topo, round, topo->local);
    int node = wrap(topo->node + round.distance, topo->nodes);
    int ranks = node_size(topo, node);

    if (sender >= 0)
        plan_recv(b, sender, output_block(b, sender));
    if (topo->local / ranks == round.batch)
        plan_send(b, node_member(topo, node, topo->local % ranks), whole_input(b));
}

static void spread_round(struct builder *b, struct round round)
{
    if (sender_to(&b->topo, round, 0) < 0)
        return;
    for (int local = 0; local < b->topo.locals; local++)
        plan_list(b, block_from(b, round, local));
    plan_node(b, ALLGATHERV, 0,
              round.distance == 0 ? whole_input(b) : block_from(b, round, b->topo.local), NOTHING);
}

static void build(struct builder *b)
{
    const struct topology *topo = &b->topo;
    int batches = (topo->largest_node + topo->smallest_node - 1) / topo->smallest_node;
    int rounds = (topo->nodes - 1) * batches;
    bool is_bulky = item_offset(b, b->items) / b->items >= OVERLAP_BYTES;
    int window = is_bulky && topo->largest_node > 1 ? batches : WINDOW;
    int started = 0;
    int spread = 0;

    window = min_int(window, WINDOW);
    do {
        int arrived = started;

        for (; started < min_int(arrived + window, rounds); started++)
            start_round(b, nth_round(started, batches));
        if (arrived == 0)
            spread_round(b, (struct round){0, 0});
        for (; spread < arrived; spread++)
            spread_round(b, nth_round(spread, batches));
        plan_fence(b);
    } while (spread < rounds);
}

const struct method allgather_direct = {.build = build};
