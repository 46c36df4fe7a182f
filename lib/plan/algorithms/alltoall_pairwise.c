/* Pairwise alltoall: one message to each rank of another node, a window of them at a time, while
 * the node's own blocks move in a node step. Nothing is staged, unless in place. Wins for all but
 * small blocks. */
#include "plan/leaders.h"
#include "plan/staging.h"
#include "plan/table.h"

_Static_assert(PIECE_BYTES < MEMORY_LIMIT / WINDOW, "a window of pieces must fit in scratch");

static bool is_remote(const struct topology *topo, int rank)
{
    return node_of(topo, rank) != topo->node;
}

static bool is_sent_directly(const struct builder *b, int rank, struct region block)
{
    return is_remote(&b->topo, rank) && block.bytes >= b->min_direct_bytes;
}

/* Messages under way lie in the kernel's buffers, and are read faster if those fit in the cache. */
static size_t window_bytes(const struct builder *b)
{
    return b->scale->cache_bytes / 4;
}
_Static_assert(CACHE / 4 < MEMORY_LIMIT, "a window may hold any number of messages");

/* Two ranks on different nodes pair off in the round whose number is the sum of their local ranks.
 * Returns -1 if this rank has no partner in the round. */
static int partner_in(const struct topology *topo, int node, int round)
{
    int circle = max_int(node_size(topo, node), topo->locals);
    int local = wrap(round - topo->local, circle);

    return round < circle && local < node_size(topo, node) ? node_member(topo, node, local) : -1;
}

/* The node step runs while the first window travels. */
static void end_window(struct builder *b, bool *is_first)
{
    if (*is_first)
        alltoall_within_node(b);
    *is_first = false;
    plan_fence(b);
}

static void take_round(struct builder *b, int source, int target, bool *is_first)
{
    bool receives = source >= 0 && is_sent_directly(b, source, output_block(b, source));
    bool sends = target >= 0 && is_sent_directly(b, target, input_block(b, target));
    size_t bytes =
        (receives ? output_block(b, source).bytes : 0) + (sends ? input_block(b, target).bytes : 0);

    if (b->sends + b->receives > 0 && bytes > 0 && b->open_bytes + bytes > window_bytes(b))
        end_window(b, is_first);
    if (receives)
        plan_recv(b, source, output_block(b, source));
    if (sends)
        plan_send(b, target, input_block(b, target));
}

/* All ranks take their messages in one order, so each may end a window where it likes. An even
 * number of nodes pair off, so that a link carries data both ways at once. */
static void shift(struct builder *b)
{
    const struct topology *topo = &b->topo;
    bool is_first = true, pairs = topo->nodes % 2 == 0;

    for (int distance = 1; distance < topo->nodes; distance++) {
        int to = pairs ? round_partner(topo, topo->node, distance - 1)
                       : wrap(topo->node + distance, topo->nodes);
        int from = pairs ? to : wrap(topo->node - distance, topo->nodes);
        int rounds = max_int(topo->locals, max_int(node_size(topo, from), node_size(topo, to)));

        for (int round = 0; round < rounds; round++)
            take_round(b, partner_in(topo, from, round), partner_in(topo, to, round), &is_first);
    }
    end_window(b, &is_first);
}

/* Starts to swap the piece at `offset` of a block, and returns whether another follows. The last
 * piece is always short, if need be empty, so that two ranks notice when their sizes differ. */
static bool swap_piece(struct builder *b, int peer, size_t offset)
{
    struct region block = output_block(b, peer);

    if (!is_sent_directly(b, peer, block) || offset > block.bytes)
        return false;

    struct region piece = region_part(block, offset, min_size(block.bytes - offset, PIECE_BYTES));
    struct region saved = plan_scratch(b, piece.bytes);
    plan_copy(b, piece, saved);
    plan_recv(b, peer, piece);
    plan_send(b, peer, saved);
    return piece.bytes == PIECE_BYTES;
}

/* In place, two ranks must swap in the same round: that of the sum of their positions. */
static void swap(struct builder *b)
{
    const struct topology *topo = &b->topo;
    int self = node_position(topo, topo->node) + topo->local;

    for (int first = 0; first < topo->size; first += WINDOW) {
        bool goes_on = true;

        for (size_t offset = 0; goes_on; offset += PIECE_BYTES) {
            goes_on = false;
            b->scratch_top = 0;
            for (int round = first; round < min_int(first + WINDOW, topo->size); round++)
                goes_on |= swap_piece(b, rank_at(topo, wrap(round - self, topo->size)), offset);
            if (first == 0 && offset == 0)
                alltoall_within_node(b);
            plan_fence(b);
        }
    }
}

static void build(struct builder *b)
{
    (b->shape->in_place ? swap : shift)(b);
}

const struct method alltoall_pairwise = {.build = build};
