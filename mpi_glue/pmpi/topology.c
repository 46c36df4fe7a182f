#include "topology.h"

#include "caller.h"
#include "failure.h"

#include <stdlib.h>

static void count_neighbors(MPI_Comm handle, int kind, int rank,
                            struct tutti_private_neighbors *neighbors, int *weighted)
{
    if (kind == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors_count(handle, &neighbors->indegree, &neighbors->outdegree,
                                        weighted);
        return;
    }
    if (kind == MPI_CART) {
        PMPI_Cartdim_get(handle, &neighbors->indegree);
        neighbors->indegree *= 2;
    } else {
        PMPI_Graph_neighbors_count(handle, rank, &neighbors->indegree);
    }
    neighbors->outdegree = neighbors->indegree;
}

/* The sources come first in `ranks`. Only a distributed graph has other destinations, and the
 * second half of the array takes its weights, which are not used. */
static void list_neighbors(MPI_Comm handle, int kind, int rank, bool weighted,
                           struct comm_topology *topology)
{
    int in = topology->neighbors.indegree, out = topology->neighbors.outdegree;
    int *ranks = topology->ranks, *weights = ranks + in + out;

    topology->neighbors.sources = topology->neighbors.destinations = ranks;
    if (kind == MPI_DIST_GRAPH) {
        PMPI_Dist_graph_neighbors(handle, in, ranks, weighted ? weights : MPI_UNWEIGHTED, out,
                                  ranks + in, weighted ? weights + in : MPI_UNWEIGHTED);
        topology->neighbors.destinations = ranks + in;
    } else if (kind == MPI_GRAPH) {
        PMPI_Graph_neighbors(handle, rank, in, ranks);
    } else {
        for (int lower = 0; lower < in; lower += 2)
            PMPI_Cart_shift(handle, lower / 2, 1, &ranks[lower], &ranks[lower + 1]);
    }
}

_Static_assert(MPI_PROC_NULL < 0, "the runtime takes a negative rank for a missing neighbour");

int topology_learn(const struct interposed_call *call, struct communicator *comm)
{
    int kind = MPI_UNDEFINED, weighted = 0;

    PMPI_Topo_test(call->comm, &kind);
    if (kind == MPI_UNDEFINED) {
        print_error("%s on rank %d: the communicator has no topology",
                    function_name(call->row, call->form), comm->rank);
        return MPI_ERR_TOPOLOGY;
    }

    struct tutti_private_neighbors neighbors = {.cartesian = kind == MPI_CART};
    count_neighbors(call->comm, kind, comm->rank, &neighbors, &weighted);
    size_t edges = (size_t)neighbors.indegree + (size_t)neighbors.outdegree;
    struct comm_topology *topology =
        calloc(1, sizeof *topology + 2 * edges * sizeof *topology->ranks);
    if (!topology)
        return out_of_memory("a topology");
    topology->neighbors = neighbors;
    list_neighbors(call->comm, kind, comm->rank, weighted, topology);

    tutti_status status = tutti_private_set_neighbors(comm->tutti, &topology->neighbors);
    if (status != TUTTI_OK) {
        free(topology);
        return print_failure(call->comm, status);
    }
    comm->topology = topology;
    return MPI_SUCCESS;
}

void topology_free(struct comm_topology *topology)
{
    if (topology)
        free(topology->arrays);
    free(topology);
}
