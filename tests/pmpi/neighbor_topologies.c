/* The neighbourhood collectives give the standard's result on every kind of topology. */
#include "neighbors.h"

#include <stdlib.h>

/* In ints: empty, around a flag's cache line, one piece and two, and more than a ring holds. */
static const int counts[] = {0, 1, 11, 1022, 5000, 20000};

/* Each form gets its share of the sizes, which differs from call to call. */
static void check_all_calls(MPI_Comm comm)
{
    struct graph graph = graph_of(comm);

    for (enum neighbor_call call = 0; call < NEIGHBOR_CALLS; call++)
        for (int index = 0; index < LENGTH_OF(counts); index++)
            check_neighbor_call(&graph, call, (call + index) % NEIGHBOR_FORMS, counts[index]);
    MPI_Comm_free(&graph.comm);
}

static MPI_Comm grid(const int periodic[3])
{
    int lengths[3] = {0};
    MPI_Comm comm;

    MPI_Dims_create(size, 3, lengths);
    MPI_Cart_create(MPI_COMM_WORLD, 3, lengths, periodic, 0, &comm);
    return comm;
}

/* Each rank has the next and the last rank twice, with itself between them. */
static MPI_Comm graph_with_repeats(void)
{
    enum { DEGREE = 6, MOST_RANKS = 16 };
    const int shifts[DEGREE] = {1, 0, size - 1, size - 1, 0, 1};
    int ends[MOST_RANKS], edges[MOST_RANKS * DEGREE];
    MPI_Comm comm;

    CHECK(size <= MOST_RANKS);
    for (int node = 0; node < size; node++) {
        ends[node] = (node + 1) * DEGREE;
        for (int edge = 0; edge < DEGREE; edge++)
            edges[node * DEGREE + edge] = (node + shifts[(edge + node) % DEGREE]) % size;
    }
    MPI_Graph_create(MPI_COMM_WORLD, size, ends, edges, 0, &comm);
    return comm;
}

/* Rank 0 only sends, `repeats` times to each rank but the last, which has no neighbour. Rank 1 also
 * sends to itself and to rank 2. */
static MPI_Comm directed_graph(int repeats)
{
    int destinations[MOST_NEIGHBORS], weights[MOST_NEIGHBORS] = {0}, degree = 0;
    MPI_Comm comm;

    for (int edge = 0; rank == 0 && edge < repeats * (size - 2); edge++)
        destinations[degree++] = 1 + edge % (size - 2);
    for (int edge = 0; rank == 1 && size > 3 && edge < 3; edge++)
        destinations[degree++] = 1 + edge % 2;
    MPI_Dist_graph_create(MPI_COMM_WORLD, 1, &rank, &degree, destinations, weights, MPI_INFO_NULL,
                          0, &comm);
    return comm;
}

static MPI_Comm one_way_ring(void)
{
    MPI_Comm comm;

    /* GCC takes MPI_UNWEIGHTED for an array of no size. */
    int *volatile unweighted = MPI_UNWEIGHTED;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &(int){(rank + size - 1) % size}, unweighted,
                                   1, &(int){(rank + 1) % size}, unweighted, MPI_INFO_NULL, 0,
                                   &comm);
    return comm;
}

/* With four ranks, the grids have neighbours that repeat, are the rank itself, and are missing. */
SCENARIO(every_topology)
{
    MPI_Comm original = grid((int[]){0, 1, 0}), copy;

    MPI_Comm_dup(original, &copy);
    MPI_Comm_free(&original);
    check_all_calls(copy);
    check_all_calls(grid((int[]){1, 1, 1}));
    check_all_calls(graph_with_repeats());
    check_all_calls(directed_graph(2));
    check_all_calls(one_way_ring());
}

/* Any MPI gets this one right. */
SCENARIO(neighbors_on_a_ring)
{
    struct graph ring = graph_of_line(true);

    for (enum neighbor_call call = 0; call < NEIGHBOR_CALLS; call++)
        for (enum neighbor_form form = AT_ONCE; form <= BY_REQUEST; form++)
            check_neighbor_call(&ring, call, form, 3);
}

/* Rank 0 has more edges than rings, and later communicators get the rings of earlier ones. */
SCENARIO(many_edges)
{
    for (int round = 0; round < 3; round++) {
        struct graph graph = graph_of(directed_graph(150 / (size - 2)));

        for (int call = 0; call < 3 + round; call++)
            check_neighbor_call(&graph, EXCHANGE_VARYING, AT_ONCE, 1 + call * 1500);
        MPI_Comm_free(&graph.comm);
    }
}

/* Nothing comes back to rank 0, so it fills its rings. Other collectives come in between. */
SCENARIO(sender_runs_ahead)
{
    struct graph graph = graph_of(directed_graph(1));

    for (int call = 0; call < 300; call++) {
        if (rank == 1 && call % 100 == 2)
            sleep_for(0.02);
        check_neighbor_call(&graph, EXCHANGE_EQUAL, AT_ONCE,
                            call % 50 == 49 ? 5000 : 1 + call % 20);
        if (call % 140 == 139)
            check_members(graph.comm);
    }
}

/* The last rank of a line makes each call only when all but its own neighbour have finished it. */
SCENARIO(rank_that_is_no_neighbor_is_late)
{
    static const int sizes[] = {1, 1, 5000, 300000};
    struct graph line = graph_of_line(false);

    for (int call = 0; call < 2 * LENGTH_OF(sizes); call++) {
        for (int other = 0; rank == size - 1 && other < size - 2; other++)
            MPI_Recv(NULL, 0, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_neighbor_call(&line, call % 2 ? EXCHANGE_TYPED : GATHER_EQUAL,
                            call % 3 ? AT_ONCE : BY_REQUEST, sizes[call / 2]);
        if (rank < size - 2)
            MPI_Send(NULL, 0, MPI_INT, size - 1, 0, MPI_COMM_WORLD);
    }
}

SCENARIO(neighbor_is_slow)
{
    struct graph line = graph_of_line(false);

    check_neighbor_call(&line, GATHER_EQUAL, AT_ONCE, 1);
    sleep_for(rank == size - 1 ? 0.5 : rank == 0 ? 0.25 : 0);
    check_neighbor_call(&line, GATHER_EQUAL, AT_ONCE, 1);
}

/* MPI forbids it, but the input is read first, as in the other collectives. */
SCENARIO(neighbor_buffers_overlap)
{
    enum { COUNT = 20000 };
    struct graph ring = graph_of_line(true);
    int *data = allocate(2, COUNT * sizeof(int)), lengths[] = {COUNT, COUNT}, starts[] = {0, COUNT};

    for (int varies = 0; varies < 2; varies++) {
        for (int index = 0; index < 2 * COUNT; index++)
            data[index] = 2 * rank + index / COUNT;
        if (varies)
            MPI_Neighbor_alltoallv(data, lengths, starts, MPI_INT, data, lengths, starts, MPI_INT,
                                   ring.comm);
        else
            MPI_Neighbor_alltoall(data, COUNT, MPI_INT, data, COUNT, MPI_INT, ring.comm);
        for (int index = 0; index < 2 * COUNT; index++)
            CHECK(data[index] == 2 * ring.sources[index / COUNT] + 1 - index / COUNT);
    }
    free(data);
}
