/* A rank's neighbours in a Cartesian, graph or distributed-graph communicator. */
#ifndef TUTTI_PMPI_TOPOLOGY_H
#define TUTTI_PMPI_TOPOLOGY_H

#include "call.h"
#include "communicator.h"
#include "tutti_private.h"

struct comm_topology {
    struct tutti_private_neighbors neighbors;
    void *arrays; /* room for a blocking call's counts and types, made on first use */
    int ranks[];
};

/* Asks MPI for the neighbours, tells the runtime, and sets `comm->topology`. It involves no other
 * rank. Returns an MPI error class, which has been printed but not raised. */
int topology_learn(const struct interposed_call *call, struct communicator *comm);

/* Takes NULL too. */
void topology_free(struct comm_topology *topology);

#endif
