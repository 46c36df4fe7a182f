/* Relayed gather and scatter: like the direct ones, but the ranks of the root's node share the
 * messages with the other nodes, and pass the blocks from or to the root a piece at a time. Wins
 * for large blocks over TCP, where the root's core could not keep up with its link. */
#include "plan/staging.h"
#include "plan/table.h"

/* A gather's root is busy with copying, so it relays nothing if two other ranks can. */
static int idle_roots(const struct builder *b, int locals)
{
    return gathers(b) && locals > 2;
}

/* Remote ranks are counted from the node after the root's, and assigned to the relays
 * round-robin. */
struct relay_map {
    int node, root; /* the root's node and local rank */
    int locals, first, remote;
    int relays, first_relay;
};

static struct relay_map relay_map_of(const struct builder *b)
{
    const struct topology *topo = &b->topo;
    int node = node_of(topo, b->shape->root), locals = node_size(topo, node);
    int root = local_of(topo, b->shape->root), idle = idle_roots(b, locals);

    return (struct relay_map){.node = node,
                              .root = root,
                              .locals = locals,
                              .first = node_position(topo, node) + locals,
                              .remote = topo->size - locals,
                              .relays = locals - idle,
                              .first_relay = wrap(root + idle, locals)};
}

static size_t piece_bytes(const struct builder *b)
{
    return b->scale->cache_bytes / 32;
}

/* Returns NOTHING for a block that is aggregated. */
static struct region piece_at(const struct builder *b, struct region block, size_t offset)
{
    if (block.bytes < b->min_direct_bytes || offset >= block.bytes)
        return NOTHING;
    return region_part(block, offset, min_size(block.bytes - offset, piece_bytes(b)));
}

/* Returns the rank for which the local rank `local` relays in the batch that starts at `first`, or
 * -1. */
static int served(const struct builder *b, const struct relay_map *map, int first, int local)
{
    int relay = wrap(local - map->first_relay, map->locals);

    if (relay >= map->relays || first + relay >= map->remote)
        return -1;
    return rank_at(&b->topo, wrap(map->first + first + relay, b->topo.size));
}

/* On any rank but the root, only the size of the region is meaningful. */
static struct region root_piece(const struct builder *b, int rank, size_t offset)
{
    const struct shape *shape = b->shape;
    struct region block = {AREA_SCRATCH, .bytes = shape->input.each};

    if (rank < 0)
        return NOTHING;
    if (b->topo.rank == shape->root)
        block = root_block(b, rank);
    else if (collective_is(shape->collective, PRIVATE_SIZES))
        block.bytes = shape->node_counts[rank];
    return piece_at(b, block, offset);
}

static bool has_pieces(const struct builder *b, const struct relay_map *map, int first,
                       size_t offset)
{
    for (int local = 0; local < map->locals; local++)
        if (root_piece(b, served(b, map, first, local), offset).bytes > 0)
            return true;
    return false;
}

static void pass_pieces(struct builder *b, const struct relay_map *map, int first, size_t offset)
{
    bool is_root = b->topo.local == map->root;
    int rank = served(b, map, first, b->topo.local);
    struct region piece = root_piece(b, rank, offset);
    size_t top = b->scratch_top;

    if (!is_root)
        piece = plan_scratch(b, piece.bytes);
    if (gathers(b) && piece.bytes > 0)
        plan_recv(b, rank, piece);
    plan_fence(b);
    for (int local = 0; local < map->locals && is_root; local++)
        plan_list(b, root_piece(b, served(b, map, first, local), offset));
    plan_node(b, gathers(b) ? GATHERV : SCATTERV, map->root, gathers(b) ? piece : NOTHING,
              gathers(b) ? NOTHING : piece);
    if (!gathers(b) && piece.bytes > 0)
        plan_send(b, rank, piece);
    b->scratch_top = top;
}

/* A gather's first node step holds the relays back until the root has checked any headers. */
static void build_roots_node(struct builder *b, const struct relay_map *map)
{
    bool is_due = true;

    for (int first = 0; first < map->remote; first += map->relays)
        for (size_t offset = 0; has_pieces(b, map, first, offset); offset += piece_bytes(b)) {
            if (gathers(b) && is_due) {
                plan_fence(b);
                rooted_within_node(b);
                is_due = false;
            }
            pass_pieces(b, map, first, offset);
        }
    if (is_due)
        rooted_within_node(b);
}

static void build_other_node(struct builder *b, const struct relay_map *map)
{
    const struct topology *topo = &b->topo;
    int index = wrap(node_position(topo, topo->node) + topo->local - map->first, topo->size);
    int relay =
        node_member(topo, map->node, wrap(map->first_relay + index % map->relays, map->locals));
    struct region block = gathers(b) ? whole_input(b) : whole_output(b), piece;

    for (size_t offset = 0; (piece = piece_at(b, block, offset)).bytes > 0; offset += piece.bytes) {
        plan_pace(b, piece.bytes);
        (gathers(b) ? plan_send : plan_recv)(b, relay, piece);
    }
}

static void build(struct builder *b)
{
    struct relay_map map = relay_map_of(b);

    if (map.locals == 1)
        rooted_direct.build(b);
    else if (b->topo.node == map.node)
        build_roots_node(b, &map);
    else
        build_other_node(b, &map);
}

const struct method rooted_relayed = {.build = build};
