#include "neighbors.h"

#include <stdlib.h>

enum { UNTOUCHED = -1 };

static void list_neighbors(struct graph *graph, int kind)
{
    int weights[2][MOST_NEIGHBORS], weighted = 0;

    if (kind == MPI_DIST_GRAPH) {
        MPI_Dist_graph_neighbors_count(graph->comm, &graph->indegree, &graph->outdegree, &weighted);
        MPI_Dist_graph_neighbors(graph->comm, graph->indegree, graph->sources, weights[0],
                                 graph->outdegree, graph->destinations, weights[1]);
        return;
    }
    if (kind == MPI_GRAPH) {
        MPI_Graph_neighbors_count(graph->comm, graph->rank, &graph->indegree);
        MPI_Graph_neighbors(graph->comm, graph->rank, graph->indegree, graph->sources);
    } else {
        MPI_Cartdim_get(graph->comm, &graph->indegree);
        graph->indegree *= 2;
        for (int block = 0; block < graph->indegree; block += 2)
            MPI_Cart_shift(graph->comm, block / 2, 1, &graph->sources[block],
                           &graph->sources[block + 1]);
    }
    graph->outdegree = graph->indegree;
    for (int block = 0; block < graph->indegree; block++)
        graph->destinations[block] = graph->sources[block];
}

struct graph graph_of(MPI_Comm comm)
{
#if defined(LARGE_COUNTS) && MPI_VERSION < 4
    skip("this MPI has no large-count calls");
#endif
    struct graph graph = {.comm = comm};
    int kind, (*lists)[MOST_NEIGHBORS] = malloc(size * sizeof *lists);

    CHECK(lists);
    MPI_Comm_rank(comm, &graph.rank);
    MPI_Topo_test(comm, &kind);
    list_neighbors(&graph, kind);
    PMPI_Allgather(graph.destinations, MOST_NEIGHBORS, MPI_INT, lists, MOST_NEIGHBORS, MPI_INT,
                   comm);
    for (int block = 0; block < graph.indegree; block++) {
        int sent_as = 0;

        while (kind != MPI_CART && lists[graph.sources[block]][sent_as] != graph.rank)
            sent_as++;
        if (kind != MPI_CART)
            lists[graph.sources[block]][sent_as] = MPI_PROC_NULL;
        graph.sent_as[block] = kind == MPI_CART ? block ^ 1 : sent_as;
    }
    free(lists);
    return graph;
}

struct graph graph_of_line(bool periodic)
{
    MPI_Comm comm;

    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){periodic}, 0, &comm);
    return graph_of(comm);
}

/* One side of a call. Block b has `lengths[b]` ints, which lie `steps[b]` apart from `starts[b]`.
 */
struct side {
    int *data, total, blocks;
    int senders[MOST_NEIGHBORS], sent_as[MOST_NEIGHBORS];
    int lengths[MOST_NEIGHBORS], steps[MOST_NEIGHBORS];
    count_type counts[MOST_NEIGHBORS];
    offset_type starts[MOST_NEIGHBORS];
    MPI_Aint byte_starts[MOST_NEIGHBORS];
    MPI_Datatype types[MOST_NEIGHBORS];
};

/* Blocks that vary lie in reverse order with gaps, and some are empty. Some typed blocks are
 * strided, at either end of an edge or at both. */
static void lay_out(struct side *side, enum neighbor_call call, int count, int seed)
{
    bool varies = call != GATHER_EQUAL && call != EXCHANGE_EQUAL;

    for (int done = 0; done < side->blocks; done++) {
        int block = varies ? side->blocks - 1 - done : done;
        int variant = (abs(side->senders[block]) + 2 * side->sent_as[block]) % 5;
        int length = !varies ? count : variant == 3 ? 0 : count + variant;
        bool strided = call == EXCHANGE_TYPED && (seed + block) % 3 == 0;

        side->lengths[block] = length;
        side->steps[block] = strided ? 2 : 1;
        side->counts[block] = strided ? 1 : length;
        side->starts[block] = side->total;
        side->byte_starts[block] = side->total * (MPI_Aint)sizeof(int);
        side->types[block] = MPI_INT;
        if (strided) {
            MPI_Type_vector(length, 1, 2, MPI_INT, &side->types[block]);
            MPI_Type_commit(&side->types[block]);
        }
        side->total += length * side->steps[block] + varies;
    }
    /* In the program for the test-only device, allocate() gives GPU memory and malloc() does not.
     */
    side->data = seed % 4 == 1 ? malloc((side->total + 1) * sizeof(int))
                               : allocate(side->total, sizeof(int));
    CHECK(side->data);
}

static void free_types(struct side *side)
{
    for (int block = 0; block < side->blocks; block++)
        if (side->types[block] != MPI_INT)
            MPI_Type_free(&side->types[block]);
}

static void clear(const struct side *side, int *data)
{
    for (int index = 0; index <= side->total; index++)
        data[index] = UNTOUCHED;
}

static void write_blocks(const struct side *side, int stamp, int *data)
{
    clear(side, data);
    for (int block = 0; block < side->blocks; block++)
        for (int item = 0; side->senders[block] != MPI_PROC_NULL && item < side->lengths[block];
             item++)
            data[side->starts[block] + (ptrdiff_t)item * side->steps[block]] =
                ((stamp % 499 * 8 + side->senders[block]) * MOST_NEIGHBORS + side->sent_as[block]) *
                    1009 +
                item % 1009;
}

#define CALL(Name, name, ...)                                                                      \
    (form == AT_ONCE      ? SIZED(MPI_Neighbor_##name)(__VA_ARGS__, comm)                          \
     : form == BY_REQUEST ? SIZED(MPI_Ineighbor_##name)(__VA_ARGS__, comm, request)                \
                          : INIT_OF(Name)(__VA_ARGS__, comm, MPI_INFO_NULL, request))
#ifdef HAVE_MPI_4_CALLS
#define INIT_OF(Name) SIZED(MPI_##Name##_init)
#else
#define INIT_OF(Name) MPIX_##Name##_init
#endif

static int make_call(enum neighbor_call call, enum neighbor_form form, int count,
                     const struct side *in, const struct side *out, MPI_Comm comm,
                     MPI_Request *request)
{
    switch (call) {
    case GATHER_EQUAL:
        return CALL(Neighbor_allgather, allgather, in->data, count, MPI_INT, out->data, count,
                    MPI_INT);
    case GATHER_VARYING:
        return CALL(Neighbor_allgatherv, allgatherv, in->data, in->counts[0], MPI_INT, out->data,
                    out->counts, out->starts, MPI_INT);
    case EXCHANGE_EQUAL:
        return CALL(Neighbor_alltoall, alltoall, in->data, count, MPI_INT, out->data, count,
                    MPI_INT);
    case EXCHANGE_VARYING:
        return CALL(Neighbor_alltoallv, alltoallv, in->data, in->counts, in->starts, MPI_INT,
                    out->data, out->counts, out->starts, MPI_INT);
    default:
        return CALL(Neighbor_alltoallw, alltoallw, in->data, in->counts, in->byte_starts, in->types,
                    out->data, out->counts, out->byte_starts, out->types);
    }
}

static void check_output(const struct side *out, int stamp, enum neighbor_call call,
                         enum neighbor_form form)
{
    int *expected = malloc((out->total + 1) * sizeof(int));

    CHECK(expected);
    write_blocks(out, stamp, expected);
    for (int index = 0; index <= out->total; index++)
        CHECK_THAT(out->data[index] == expected[index],
                   "call %d in form %d: int %d of %d is %d, not %d", call, form, index, out->total,
                   out->data[index], expected[index]);
    free(expected);
}

void check_neighbor_call(const struct graph *graph, enum neighbor_call call,
                         enum neighbor_form form, int count)
{
    static int stamp;
    bool gathers = call <= GATHER_VARYING;
    struct side in = {.blocks = gathers ? 1 : graph->outdegree}, out = {.blocks = graph->indegree};
    MPI_Request request = MPI_REQUEST_NULL;

    for (int block = 0; block < in.blocks; block++) {
        in.senders[block] = graph->rank;
        in.sent_as[block] = block;
    }
    for (int block = 0; block < out.blocks; block++) {
        out.senders[block] = graph->sources[block];
        out.sent_as[block] = gathers ? 0 : graph->sent_as[block];
    }
    lay_out(&in, call, count, graph->rank + stamp);
    lay_out(&out, call, count, graph->rank + stamp / 3);
    for (int run = 0; run < (form == BY_PERSISTENT_REQUEST ? 2 : 1); run++) {
        write_blocks(&in, ++stamp, in.data);
        clear(&out, out.data);
        if (run == 0) {
            CHECK(make_call(call, form, count, &in, &out, graph->comm, &request) == MPI_SUCCESS);
            free_types(&in); /* a request keeps its types */
            free_types(&out);
        }
        if (form == BY_PERSISTENT_REQUEST)
            MPI_Start(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        clear(&in, in.data); /* no neighbour may still be reading it */
        check_output(&out, stamp, call, form);
    }
    if (form == BY_PERSISTENT_REQUEST)
        MPI_Request_free(&request);
    free(in.data);
    free(out.data);
}
