/* Runs a neighbourhood collective on any topology, and checks it against the standard's definition.
 * MPI's own calls are no oracle: some are wrong where a neighbour repeats. */
#ifndef TUTTI_TESTS_PMPI_NEIGHBORS_H
#define TUTTI_TESTS_PMPI_NEIGHBORS_H

#include "program.h"

enum { MOST_NEIGHBORS = 160 };

enum neighbor_call {
    GATHER_EQUAL,
    GATHER_VARYING,
    EXCHANGE_EQUAL,
    EXCHANGE_VARYING,
    EXCHANGE_TYPED,
    NEIGHBOR_CALLS
};
enum neighbor_form { AT_ONCE, BY_REQUEST, BY_PERSISTENT_REQUEST, NEIGHBOR_FORMS };

struct graph {
    MPI_Comm comm;
    int rank, indegree, outdegree;
    int sources[MOST_NEIGHBORS], destinations[MOST_NEIGHBORS];
    int sent_as[MOST_NEIGHBORS]; /* by source: which of its blocks arrives here */
};

/* Collective. It takes the communicator over, and makes no call that Tutti would run. */
struct graph graph_of(MPI_Comm comm);

/* A line of all ranks, or a ring. */
struct graph graph_of_line(bool periodic);

/* Blocks have about `count` ints. A persistent request is started twice. */
void check_neighbor_call(const struct graph *graph, enum neighbor_call call,
                         enum neighbor_form form, int count);

#endif
