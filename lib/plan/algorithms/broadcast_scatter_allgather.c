/* Scatter-allgather broadcast: a k-nomial tree gives each of the other nodes a share, and they
 * exchange shares in ceil(log2 (n - 1)) rounds. The root sends the message once, and no node more
 * than twice. Wins for large messages on many nodes. */
#include "plan/rails.h"
#include "plan/table.h"

/* The member at distance d from the root has share d - 1. */
struct shares {
    const struct group *group;
    int root, count;
    struct item_slice data;
};

static struct region share_range(const struct builder *b, const struct shares *shares, int first,
                                 int end)
{
    return slice_region(b, shares->data, span_parts(shares->data.span, first, end, shares->count));
}

static void scatter(struct builder *b, const struct shares *shares, int self)
{
    const struct group *group = shares->group;
    struct tree tree;

    tree_init(&tree, self, group->size, b->radix);
    if (self != 0) {
        plan_recv(b, group_rank(group, shares->root + tree.parent),
                  share_range(b, shares, self - 1, tree.end - 1));
        plan_fence(b);
    }
    for (int i = 0; i < tree.child_count; i++) {
        struct subtree child = tree.children[i];
        struct region part = share_range(b, shares, child.root - 1, child.end - 1);

        plan_pace(b, part.bytes);
        plan_send(b, group_rank(group, shares->root + child.root), part);
    }
}

/* Sends or receives `count` shares. It takes two messages if they wrap around. */
static void transfer(struct builder *b, const struct shares *shares,
                     void (*step)(struct builder *, int, struct region), int owner, int first,
                     int count)
{
    int peer = group_rank(shares->group, shares->root + 1 + wrap(owner, shares->count));
    int start = wrap(first, shares->count);

    step(b, peer, share_range(b, shares, start, min_int(start + count, shares->count)));
    if (start + count > shares->count)
        step(b, peer, share_range(b, shares, 0, start + count - shares->count));
}

static void allgather(struct builder *b, const struct shares *shares, int own)
{
    plan_fence(b);
    for (int distance = 1; distance < shares->count; distance *= 2) {
        int count = min_int(distance, shares->count - distance);

        transfer(b, shares, plan_recv, own + distance, own + distance, count);
        transfer(b, shares, plan_send, own - distance, own, count);
        plan_fence(b);
    }
}

static void across(struct builder *b, const struct group *group, int root, struct item_slice data)
{
    struct shares shares = {group, root, group->size - 1, data};
    int self = wrap(group->self - root, group->size);

    scatter(b, &shares, self);
    if (self != 0)
        allgather(b, &shares, self - 1);
}

static void build(struct builder *b)
{
    broadcast_in_rails(b, across);
}

const struct method broadcast_scatter_allgather = {.build = build, .has_radix = true};
