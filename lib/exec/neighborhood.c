/* Builds a rank's edges from its lists of neighbours, and tells what a call is waiting for. */
#include "exec/neighborhood.h"

#include "base/error.h"

#include <stdlib.h>

/* What set-up counts for each rank of the communicator. */
struct edge_counts {
    int sends, receives;
};

static tutti_status check_ranks(const tutti_comm *comm, const int *ranks, int count)
{
    for (int index = 0; index < count; index++)
        if (ranks[index] >= comm->team.size)
            return fail(TUTTI_ERR_INVALID, "a neighbour is %d, but the ranks are 0 to %d",
                        ranks[index], comm->team.size - 1);
    return TUTTI_OK;
}

/* A Cartesian edge is named by the direction in which it is sent, and any other by its place among
 * those between its two ranks. */
static void add_sends(struct neighborhood *neighborhood,
                      const struct tutti_private_neighbors *neighbors, struct edge_counts *counts)
{
    neighborhood->end = neighborhood->sends;
    for (int block = 0; block < neighbors->outdegree; block++) {
        int peer = neighbors->destinations[block];

        if (peer < 0)
            continue;
        int place = counts[peer].sends++;
        if (peer == neighborhood->comm->team.rank)
            neighborhood->self_edges[neighborhood->self_edge_count++] =
                (struct self_edge){.from_block = block, .to_block = block ^ 1};
        else
            *neighborhood->end++ = (struct edge){.block = block,
                                                 .sending = true,
                                                 .peer = peer,
                                                 .tag = neighbors->cartesian ? block : place};
    }
}

static void add_receives(struct neighborhood *neighborhood,
                         const struct tutti_private_neighbors *neighbors,
                         struct edge_counts *counts)
{
    neighborhood->receives = neighborhood->end;
    for (int block = 0; block < neighbors->indegree; block++) {
        int peer = neighbors->sources[block];

        if (peer < 0)
            continue;
        int place = counts[peer].receives++;
        if (peer != neighborhood->comm->team.rank)
            *neighborhood->end++ = (struct edge){
                .block = block, .peer = peer, .tag = neighbors->cartesian ? block ^ 1 : place};
        else if (!neighbors->cartesian && place < neighborhood->self_edge_count)
            neighborhood->self_edges[place].to_block = block;
    }
}

static tutti_status add_edges(struct neighborhood *neighborhood,
                              const struct tutti_private_neighbors *neighbors,
                              struct edge_counts *counts)
{
    int rank = neighborhood->comm->team.rank;

    add_sends(neighborhood, neighbors, counts);
    add_receives(neighborhood, neighbors, counts);
    for (struct edge *edge = neighborhood->sends; edge < neighborhood->end; edge++) {
        edge->mutual = counts[edge->peer].receives > 0;
        edge->transfer = &neighborhood->transfers[edge - neighborhood->sends];
    }
    if (counts[rank].sends == counts[rank].receives)
        return TUTTI_OK;
    return fail(TUTTI_ERR_INVALID,
                "rank %d is its own destination %d times, but its own source %d times", rank,
                counts[rank].sends, counts[rank].receives);
}

tutti_status neighborhood_create(tutti_comm *comm, const struct tutti_private_neighbors *neighbors,
                                 struct neighborhood **created)
{
    tutti_status status = check_ranks(comm, neighbors->sources, neighbors->indegree);

    if (status != TUTTI_OK ||
        (status = check_ranks(comm, neighbors->destinations, neighbors->outdegree)) != TUTTI_OK)
        return status;
    size_t edges = (size_t)neighbors->indegree + (size_t)neighbors->outdegree;
    struct neighborhood *neighborhood =
        calloc(1, sizeof *neighborhood + edges * (sizeof(struct edge) + sizeof(struct transfer) +
                                                  sizeof(struct self_edge)));
    struct edge_counts *counts = calloc((size_t)comm->team.size, sizeof *counts);

    if (neighborhood && counts) {
        neighborhood->comm = comm;
        neighborhood->indegree = neighbors->indegree;
        neighborhood->outdegree = neighbors->outdegree;
        neighborhood->sends = (struct edge *)(neighborhood + 1);
        neighborhood->transfers = (struct transfer *)(neighborhood->sends + edges);
        neighborhood->self_edges = (struct self_edge *)(neighborhood->transfers + edges);
        status = add_edges(neighborhood, neighbors, counts);
    } else {
        status = fail(TUTTI_ERR_NO_MEMORY, "no memory for %zu edges of a topology", edges);
    }
    free(counts);
    if (status == TUTTI_OK)
        *created = neighborhood;
    else
        free(neighborhood);
    return status;
}

void neighborhood_destroy(struct neighborhood *neighborhood)
{
    if (!neighborhood)
        return;
    for (struct edge *edge = neighborhood->sends; edge < neighborhood->end; edge++)
        shm_unmap_ring(edge->ring);
    free(neighborhood);
}

static bool has_transfer(const struct edge *edge)
{
    return edge->state == EDGE_CONNECTING || edge->state == EDGE_IN_TRANSFER;
}

bool neighborhood_abandon(struct neighborhood *neighborhood, bool force)
{
    bool quiet = true;

    for (struct edge *edge = neighborhood->sends; edge < neighborhood->end; edge++) {
        if (has_transfer(edge) && !transfer_abandon(edge->transfer, force))
            quiet = false;
        else
            edge->state = EDGE_DONE;
    }
    return quiet;
}

int neighborhood_awaited(const struct neighborhood *neighborhood, int *ranks, int limit)
{
    int count = 0;

    for (const struct edge *edge = neighborhood->sends; edge < neighborhood->end && count < limit;
         edge++)
        if (edge->state != EDGE_DONE)
            ranks[count++] = edge->peer;
    return count;
}
