#include "api/probe.h"

#include "base/error.h"
#include "base/waiter.h"
#include "comm/agree.h"
#include "p2p/net.h"

/* The seconds allowed for each of the two steps. TCP has tried four times to connect by then. */
#define PROBE_TIMEOUT 10.0
#define SLEEP_TIME 50e-6

/* A node is identified by its lowest rank. `step` is 1 for the next node, and the world's size less
 * 1 for the previous one. */
static int neighbour_of(const struct world *world, int node, int step)
{
    do
        node = (int)(((int64_t)node + step) % world->size);
    while (world->peers[node].node != node);
    return node;
}

static int size_of(const struct world *world, int node)
{
    int size = 0;

    for (int rank = node; rank < world->size; rank++)
        size += world->peers[rank].node == node;
    return size;
}

/* Returns the rank of the next node that has the node rank of `own`, modulo the size of that
 * node. */
static int find_target(const struct world *world, int own)
{
    const struct world_peer *self = &world->peers[own];
    int node = neighbour_of(world, self->node, 1), rank = node;
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a node holds the rank that identifies it */
    int node_rank = self->node_rank % size_of(world, node);

    while (world->peers[rank].node != node || world->peers[rank].node_rank != node_rank)
        rank++;
    return rank;
}

static tutti_status fail_unreachable(const struct world *world, int from, int to, const char *cause)
{
    const struct world_peer *sender = &world->peers[from], *receiver = &world->peers[to];

    return fail(TUTTI_ERR_SYSTEM,
                "UCX cannot reach rank %d (host %s) from rank %d (host %s): %s; UCX_NET_DEVICES "
                "chooses its interfaces, and UCX_TLS its transports",
                receiver->job_rank, receiver->host, sender->job_rank, sender->host, cause);
}

/* Makes progress, and returns false once the deadline has passed. */
static bool advance(double deadline)
{
    if (!p2p_progress())
        sleep_for(SLEEP_TIME);
    return now() < deadline;
}

static tutti_status run_fragment(const struct world *world, int target,
                                 void (*start)(struct fragment *fragment), double deadline)
{
    struct link *link = world->peers[target].link;
    struct fragment *fragment = fragment_create(&(struct route){.link = link}, 0);

    if (!fragment)
        return TUTTI_ERR_NO_MEMORY;
    fragment->envelope.key.kind = P2P_CREDIT; /* it needs no receiver */
    fragment->data = (char *)(fragment + 1);
    p2p_lock();
    start(fragment);
    p2p_unlock();
    while (atomic_load(&fragment->state) == FRAGMENT_ACTIVE && advance(deadline))
        continue;

    int state = atomic_load(&fragment->state);
    p2p_detach(fragment);
    if (state == FRAGMENT_DONE)
        return TUTTI_OK;
    if (state == FRAGMENT_FAILED)
        return fail_unreachable(world, world->rank, target,
                                net_captured_error(net_link_error(link)));
    p2p_lock();
    net_close_link(link); /* or else it would keep trying to connect */
    p2p_unlock();
    return fail_unreachable(world, world->rank, target, "there is no answer");
}

/* A short message uses one of the UCX endpoint's lanes. The flush waits for the others to
 * connect. */
static tutti_status reach_target(const struct world *world, int own)
{
    double deadline = now() + PROBE_TIMEOUT;
    int target = find_target(world, own);
    tutti_status status = run_fragment(world, target, net_send, deadline);

    return status == TUTTI_OK ? run_fragment(world, target, net_flush, deadline) : status;
}

static bool has_received(const struct link *link)
{
    p2p_lock();
    bool heard = link->last_arrival > 0;
    p2p_unlock();
    return heard;
}

/* A connection that works may still have led to the wrong process. */
static tutti_status await_sources(const struct world *world, int own)
{
    const struct world_peer *self = &world->peers[own];
    int node = neighbour_of(world, self->node, world->size - 1),
        node_ranks = size_of(world, self->node);
    double deadline = now() + PROBE_TIMEOUT;

    for (int rank = node; rank < world->size; rank++) {
        const struct world_peer *peer = &world->peers[rank];

        /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): this rank is in its node */
        if (peer->node != node || peer->node_rank % node_ranks != self->node_rank)
            continue;
        while (!has_received(peer->link))
            if (!advance(deadline))
                return fail_unreachable(world, rank, own, "its message does not arrive");
    }
    return TUTTI_OK;
}

static void capture_errors(bool on)
{
    p2p_lock();
    net_capture_errors(on);
    p2p_unlock();
}

static tutti_status for_own_ranks(const struct world *world,
                                  tutti_status (*step)(const struct world *world, int own))
{
    tutti_status status = TUTTI_OK;

    for (int index = 0; index < world->node_rank_count && status == TUTTI_OK; index++)
        status = step(world, world->rank + index);
    return status;
}

/* While a rank waits for the others to agree, its progress thread answers their probes. */
tutti_status probe_links(const struct world *world, const struct bootstrap *bootstrap)
{
    capture_errors(true);
    tutti_status status = agree(bootstrap, for_own_ranks(world, reach_target));
    if (status == TUTTI_OK)
        status = agree(bootstrap, for_own_ranks(world, await_sources));
    capture_errors(false);
    return status;
}
