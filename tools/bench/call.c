/* Makes each collective call through Tutti or MPI, writes its input, and checks its output. */
#include "call.h"

#include "base/basics.h"
#include "compute.h"
#include "grid.h"
#include "job.h"
#include "problem.h"

#include <limits.h>
#include <stdlib.h>

enum { ROOT = 0 };

const char *mpi_name(enum collective collective)
{
    static const char *const renamed[COLLECTIVE_TABLE_ROWS] = {
        [BROADCAST] = "bcast",
        [REDUCE_SCATTER] = "reduce_scatter_block",
        [REDUCE_SCATTERV] = "reduce_scatter",
    };

    return renamed[collective] ? renamed[collective] : collective_name(collective);
}

/* How many blocks a side has if it is split. */
static int split_blocks(enum collective collective)
{
    return collective_is(collective, NEIGHBORS) ? GRID_NEIGHBORS : job.size;
}

size_t input_blocks(enum collective collective)
{
    return collective_is(collective, SPLIT_INPUT) ? split_blocks(collective) : 1;
}

size_t output_blocks(enum collective collective)
{
    return collective_is(collective, SPLIT_OUTPUT) ? split_blocks(collective) : 1;
}

static bool has_input(const struct bench_call *call)
{
    return job.rank == ROOT || !collective_is(call->collective, FROM_ROOT);
}

static bool has_output(const struct bench_call *call)
{
    if (job.rank == ROOT)
        return call->collective != EXSCAN && call->output != MPI_IN_PLACE;
    return !collective_is(call->collective, TO_ROOT);
}

bool call_init(struct bench_call *call)
{
    size_t blocks = max_size(job.size, GRID_NEIGHBORS);

    call->counts = calloc(blocks, sizeof *call->counts);
    call->offsets = calloc(blocks, sizeof *call->offsets);
    call->types = calloc(blocks, sizeof *call->types);
    call->byte_offsets = calloc(blocks, sizeof *call->byte_offsets);
    call->rows = MPI_DATATYPE_NULL;
    pattern_init(&call->data, call->element, 1);
    return (call->counts && call->offsets && call->types && call->byte_offsets) ||
           refuse("out of memory");
}

bool call_fits(const struct bench_call *call, enum collective collective, size_t bytes)
{
    size_t units = collective == ALLTOALLW ? bytes : bytes / call->element->bytes;
    bool adds_up = collective_is(collective, VARIES) || collective == REDUCE_SCATTER;

    return units <= (size_t)INT_MAX / (adds_up ? split_blocks(collective) : 1);
}

static void describe_rows(struct bench_call *call, size_t bytes)
{
    const struct bench_buffer *buffer = &call->recv;

    if (call->rows != MPI_DATATYPE_NULL)
        MPI_Type_free(&call->rows);
    MPI_Type_create_hvector((int)(bytes / buffer->row), (int)(buffer->row / call->element->bytes),
                            (MPI_Aint)buffer->pitch, call->element->type, &call->rows);
    MPI_Type_commit(&call->rows);
}

void call_describe(struct bench_call *call, enum collective collective, size_t bytes)
{
    bool scatters = collective == SCATTER || collective == SCATTERV;

    call->collective = collective;
    call->comm = collective_is(collective, NEIGHBORS) ? grid_comm() : MPI_COMM_WORLD;
    call->count = (int)(bytes / call->element->bytes);
    call->input = collective == BROADCAST ? MPI_IN_PLACE : call->send.data;
    call->output = call->recv.data;
    if (call->in_place && (job.rank == ROOT || !collective_is(collective, FROM_ROOT | TO_ROOT)))
        *(scatters ? &call->output : &call->input) = MPI_IN_PLACE;
    if (call->recv.row > 0)
        describe_rows(call, bytes);

    for (int block = 0; block < split_blocks(collective) && collective_is(collective, VARIES);
         block++) {
        call->counts[block] = call->count;
        call->offsets[block] = block * (collective == ALLTOALLW ? (int)bytes : call->count);
        call->byte_offsets[block] = (MPI_Aint)(block * bytes);
        call->types[block] = call->element->type;
    }
    if (collective_is(collective, REDUCES))
        pattern_init(&call->sum, call->element,
                     collective == SCAN     ? job.rank + 1
                     : collective == EXSCAN ? job.rank
                                            : job.size);
}

void call_run(const struct bench_call *call, enum bench_side side)
{
    const int count = call->count, *counts = call->counts, *offsets = call->offsets;
    MPI_Datatype type = call->element->type;
    void *in = call->input, *out = call->output;
    MPI_Request request = MPI_REQUEST_NULL;
    bool strided = call->recv.row > 0;

    /* MPI's default error handler ends the job, so there is no status to look at. */
#define ON_SIDE(name) (side == SIDE_TUTTI ? MPI_##name : PMPI_##name)
#define CASE(collective, name, nonblocking_name, ...)                                              \
    case collective:                                                                               \
        call->nonblocking ? ON_SIDE(nonblocking_name)(__VA_ARGS__, call->comm, &request)           \
                          : ON_SIDE(name)(__VA_ARGS__, call->comm);                                \
        break

    switch (call->collective) {
        CASE(BROADCAST, Bcast, Ibcast, out, strided ? 1 : count, strided ? call->rows : type, ROOT);
        CASE(ALLREDUCE, Allreduce, Iallreduce, in, out, count, type, MPI_SUM);
        CASE(REDUCE, Reduce, Ireduce, in, out, count, type, MPI_SUM, ROOT);
        CASE(REDUCE_SCATTER, Reduce_scatter_block, Ireduce_scatter_block, in, out, count, type,
             MPI_SUM);
        CASE(REDUCE_SCATTERV, Reduce_scatter, Ireduce_scatter, in, out, counts, type, MPI_SUM);
        CASE(SCAN, Scan, Iscan, in, out, count, type, MPI_SUM);
        CASE(EXSCAN, Exscan, Iexscan, in, out, count, type, MPI_SUM);
        CASE(ALLGATHER, Allgather, Iallgather, in, count, type, out, count, type);
        CASE(ALLGATHERV, Allgatherv, Iallgatherv, in, count, type, out, counts, offsets, type);
        CASE(GATHER, Gather, Igather, in, count, type, out, count, type, ROOT);
        CASE(GATHERV, Gatherv, Igatherv, in, count, type, out, counts, offsets, type, ROOT);
        CASE(SCATTER, Scatter, Iscatter, in, count, type, out, count, type, ROOT);
        CASE(SCATTERV, Scatterv, Iscatterv, in, counts, offsets, type, out, count, type, ROOT);
        CASE(ALLTOALL, Alltoall, Ialltoall, in, count, type, out, count, type);
        CASE(ALLTOALLV, Alltoallv, Ialltoallv, in, counts, offsets, type, out, counts, offsets,
             type);
        CASE(ALLTOALLW, Alltoallw, Ialltoallw, in, counts, offsets, call->types, out, counts,
             offsets, call->types);
        CASE(NEIGHBOR_ALLGATHER, Neighbor_allgather, Ineighbor_allgather, in, count, type, out,
             count, type);
        CASE(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, Ineighbor_allgatherv, in, count, type, out,
             counts, offsets, type);
        CASE(NEIGHBOR_ALLTOALL, Neighbor_alltoall, Ineighbor_alltoall, in, count, type, out, count,
             type);
        CASE(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, Ineighbor_alltoallv, in, counts, offsets, type,
             out, counts, offsets, type);
        CASE(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, Ineighbor_alltoallw, in, counts,
             call->byte_offsets, call->types, out, counts, call->byte_offsets, call->types);
    default:
        call->nonblocking ? ON_SIDE(Ibarrier)(MPI_COMM_WORLD, &request)
                          : ON_SIDE(Barrier)(MPI_COMM_WORLD);
    }
    if (call->nonblocking) {
        compute(call->compute[side]);
        ON_SIDE(Wait)(&request, MPI_STATUS_IGNORE);
    }
}

void call_write_input(struct bench_call *call)
{
    bool in_place = call->input == MPI_IN_PLACE;
    bool own_block = in_place && !collective_is(call->collective, SPLIT_INPUT) &&
                     collective_is(call->collective, SPLIT_OUTPUT);
    const struct bench_buffer *buffer = in_place ? &call->recv : &call->send;
    size_t width = call->element->bytes, count = call->count * input_blocks(call->collective);
    size_t offset = own_block ? job.rank * count * width : 0;

    call->stamp++;
    if (!has_input(call))
        return;
    pattern_write(&call->data, call->stamp + pattern_offset(job.rank), buffer->host_copy + offset,
                  count);
    buffer_upload(buffer, offset, count * width);
}

/* Returns where in the pattern a block of the output starts. Block b comes from rank b, or from
 * neighbour b, which has sent it in the opposite direction. A single block is a sum or the root's,
 * and both start at the pattern's beginning. */
static size_t start_of_block(const struct bench_call *call, int block)
{
    bool on_grid = collective_is(call->collective, NEIGHBORS);
    size_t sent_as = on_grid ? block ^ 1 : job.rank;

    return call->stamp + pattern_offset(on_grid ? grid_neighbor(block) : block) +
           (collective_is(call->collective, SPLIT_INPUT) ? sent_as * call->count : 0);
}

bool call_check_output(const struct bench_call *call)
{
    const struct element *element = call->element;
    const struct pattern *oracle =
        collective_is(call->collective, REDUCES) ? &call->sum : &call->data;
    size_t count = call->count, blocks = has_output(call) ? output_blocks(call->collective) : 0;

    buffer_download(&call->recv, blocks * count * element->bytes);
    for (size_t block = 0; block < blocks; block++) {
        const char *items = call->recv.host_copy + block * count * element->bytes;
        size_t start = start_of_block(call, (int)block);
        size_t fault = pattern_compare(oracle, start, items, count);

        if (fault < count)
            return refuse("item %zu on rank %d is %g and should be %g", block * count + fault,
                          job.rank, element->load(items, fault),
                          element->load(oracle->items, (start + fault) % PERIOD));
    }
    return true;
}
