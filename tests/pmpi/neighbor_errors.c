/* Bad arguments, mismatches and timeouts in neighbourhood collectives. */
#include "neighbors.h"

#include <stdlib.h>

enum { LARGE = 20000 };

static struct graph nonfatal_line(bool periodic)
{
    struct graph line = graph_of_line(periodic);

    MPI_Comm_set_errhandler(line.comm, MPI_ERRORS_RETURN);
    return line;
}

static int exchange(int *data, int sent, int expected, MPI_Comm comm)
{
    return MPI_Neighbor_alltoall(data, sent, MPI_INT, data + (ptrdiff_t)2 * LARGE, expected,
                                 MPI_INT, comm);
}

SCENARIO(bad_neighbor_arguments)
{
    struct graph ring = nonfatal_line(true);
    int in[2] = {0}, out[2] = {7, 7}, ones[] = {1, 1}, negative[] = {1, -1}, starts[] = {0, 1};
    MPI_Datatype types[] = {MPI_INT, MPI_DATATYPE_NULL};
    MPI_Aint bytes[] = {0, sizeof(int)};
    MPI_Comm comm = ring.comm;

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, MPI_COMM_WORLD) ==
          MPI_ERR_TOPOLOGY);
    CHECK(MPI_Neighbor_allgather(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, comm) ==
          MPI_ERR_BUFFER);
    CHECK(MPI_Neighbor_alltoall(in, 1, MPI_INT, NULL, 1, MPI_INT, comm) == MPI_ERR_BUFFER);
    CHECK(MPI_Neighbor_alltoall(in, -1, MPI_INT, out, 1, MPI_INT, comm) == MPI_ERR_COUNT);
    CHECK(MPI_Neighbor_allgatherv(in, 1, MPI_INT, out, negative, starts, MPI_INT, comm) ==
          MPI_ERR_COUNT);
    CHECK(MPI_Neighbor_allgatherv(in, 1, MPI_INT, out, ones, NULL, MPI_INT, comm) == MPI_ERR_ARG);
    CHECK(MPI_Neighbor_alltoallw(in, ones, bytes, types, out, ones, bytes, types, comm) ==
          MPI_ERR_TYPE);
    CHECK(out[0] == 7 && out[1] == 7);
    check_neighbor_call(&ring, EXCHANGE_TYPED, AT_ONCE, 3);
    check_members(MPI_COMM_WORLD);
}

SCENARIO(missing_neighbors_need_no_buffer)
{
    MPI_Comm alone;

    MPI_Cart_create(MPI_COMM_SELF, 1, (int[]){1}, (int[]){0}, 0, &alone);
    MPI_Comm_set_errhandler(alone, MPI_ERRORS_RETURN);
    CHECK(MPI_Neighbor_alltoall(NULL, 4, MPI_INT, NULL, 4, MPI_INT, alone) == MPI_SUCCESS);
    CHECK(MPI_Neighbor_allgather(NULL, 4, MPI_INT, NULL, 4, MPI_INT, alone) == MPI_SUCCESS);
    MPI_Comm_free(&alone);
}

/* A rank that does not see the mismatch itself learns of it by the next barrier. */
static void expect_mismatch(struct graph *graph, int result, bool sees_it, int error_class)
{
    CHECK_THAT(result == error_class || (result == MPI_SUCCESS && !sees_it), "the call gave %d",
               result);
    CHECK(MPI_Barrier(graph->comm) == error_class);
    PMPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&graph->comm);
}

/* In a line, the last rank has one neighbour, so one rank sees each mismatch first. */
SCENARIO(neighbor_sizes_differ)
{
    int *data = allocate(4, LARGE * sizeof(int));
    bool is_last = rank == size - 1;

    for (int count = 2; count <= LARGE; count *= 100) {
        for (int surplus = -1; surplus <= 1; surplus += 2) {
            struct graph line = nonfatal_line(false);
            int result = exchange(data, count - 1, count - 1 + (is_last ? surplus : 0), line.comm);

            expect_mismatch(&line, result, is_last,
                            surplus < 0 ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME);
        }
    }
    free(data);
}

SCENARIO(neighbor_calls_differ)
{
    for (int way = 0; way < 4; way++) {
        struct graph ring = nonfatal_line(true);
        int in[2] = {0}, out[2], result;

        if (way / 2) /* the edges have their rings by now */
            check_neighbor_call(&ring, GATHER_EQUAL, AT_ONCE, 1);
        PMPI_Barrier(MPI_COMM_WORLD);
        if (rank != 1)
            result = MPI_Neighbor_alltoall(in, 1, MPI_INT, out, 1, MPI_INT, ring.comm);
        else if (way % 2)
            result = MPI_Neighbor_allgather(in, 1, MPI_INT, out, 1, MPI_INT, ring.comm);
        else
            result = MPI_Barrier(ring.comm);
        expect_mismatch(&ring, result, rank <= 2, MPI_ERR_NOT_SAME);
    }
}

/* It needs TUTTI_TIMEOUT. The last rank of a line stops calling, and each other rank comes to wait
 * in a different call. Rank 0, which is farthest from it, starts first and so times out first. What
 * the last rank sends afterwards must reach no buffer. */
SCENARIO(missing_neighbor)
{
    enum { CALLS = 3, INTS = 2 * LARGE * (1 + CALLS) };
    struct graph line = nonfatal_line(false);
    int *data = allocate(INTS, sizeof(int));
    bool is_last = rank == size - 1;
    MPI_Request requests[CALLS];

    CHECK(size == CALLS + 1 && exchange(data, LARGE, LARGE, line.comm) == MPI_SUCCESS);
    sleep_for(rank == 0 ? 0 : 0.5);
    for (int call = 0; !is_last && call < CALLS; call++)
        MPI_Ineighbor_alltoall(data, LARGE, MPI_INT, data + (ptrdiff_t)2 * LARGE * (1 + call),
                               LARGE, MPI_INT, line.comm, &requests[call]);
    for (int call = 0; !is_last && call < CALLS; call++)
        CHECK(MPI_Wait(&requests[call], MPI_STATUS_IGNORE) ==
              (call + rank < CALLS - 1 ? MPI_SUCCESS : MPI_ERR_OTHER));
    for (int index = 0; index < INTS; index++)
        data[index] = rank;
    PMPI_Barrier(MPI_COMM_WORLD);
    CHECK(exchange(data, LARGE, LARGE, line.comm) == MPI_ERR_OTHER);
    PMPI_Barrier(MPI_COMM_WORLD);
    for (int index = 0; !is_last && index < INTS; index++)
        CHECK(data[index] == rank);
    free(data);
}
