/* The private calls behind MPI's neighbourhood collectives. */
#include "engine/start.h"

tutti_status tutti_private_set_neighbors(tutti_comm *comm,
                                         const struct tutti_private_neighbors *neighbors)
{
    return neighborhood_create(comm, neighbors, &engine_of(comm)->neighborhood);
}

tutti_status tutti_private_neighbor_collective(int collective,
                                               const struct tutti_private_side *send,
                                               const struct tutti_private_side *recv,
                                               tutti_comm *comm, tutti_work **work)
{
    const struct neighborhood *neighborhood = engine_of(comm)->neighborhood;
    struct request request = {.collective = (enum collective)collective,
                              .outdegree = neighborhood->outdegree,
                              .indegree = neighborhood->indegree,
                              .send = *send,
                              .recv = *recv};

    return start_request(&request, comm, TUTTI_NO_STREAM, work, NULL);
}
