/* The one table of MPI's collectives. The wrappers of every form and binding come from it. */
#ifndef TUTTI_PMPI_TABLE_H
#define TUTTI_PMPI_TABLE_H

#include "base/collective.h"

#include <mpi.h>

#if defined(OPEN_MPI) && __has_include(<mpi-ext.h>)
#include <mpi-ext.h>
#endif

/* Open MPI 5 has these parts of MPI 4, though it calls itself 3.1. */
#if MPI_VERSION >= 4 || (defined(OPEN_MPI) && OMPI_MAJOR_VERSION >= 5)
#define HAVE_MPI_4_CALLS 1
#define IF_PERSISTENT(X, ...) X(MPI_, mpi_, __VA_ARGS__)
#elif defined(OMPI_HAVE_MPI_EXT_PCOLLREQ)
#define IF_PERSISTENT(X, ...) X(MPIX_, mpix_, __VA_ARGS__)
#else
#define IF_PERSISTENT(X, ...)
#endif

#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
#define HAVE_MPI_4_1_CALLS 1
#endif

/* clang-format off */

/* A(KIND, name, field) is a parameter that comes before the communicator, and its field in struct
 * interposed_call. Each binding defines the type of each kind. */
#define NO_PARAMETERS(A)
#define ROOT_RANK(A) A(RANK, root, root)
#define SEND_BUFFER(A) A(INPUT, sendbuf, send)
#define RECV_BUFFER(A) A(OUTPUT, recvbuf, recv)
#define EQUAL_BLOCKS(A, side, field) \
    A(COUNT, side##count, field.count) A(TYPE, side##type, field.type)
#define VARYING_BLOCKS(A, side, field) \
    A(COUNTS, side##counts, field.counts) A(OFFSETS, side##displs, field.displacements) \
    A(TYPE, side##type, field.type)
#define TYPED_BLOCKS(A, side, field, OFFSETS) \
    A(COUNTS, side##counts, field.counts) A(OFFSETS, side##displs, field.displacements) \
    A(TYPES, side##types, field.types)
#define OPERANDS(A) A(TYPE, datatype, output.type) A(OP, op, op)

#define BCAST_PARAMETERS(A) \
    A(OUTPUT, buffer, recv) A(COUNT, count, output.count) A(TYPE, datatype, output.type) \
    ROOT_RANK(A)
#define ALLREDUCE_PARAMETERS(A) \
    SEND_BUFFER(A) RECV_BUFFER(A) A(COUNT, count, output.count) OPERANDS(A)
#define REDUCE_PARAMETERS(A) ALLREDUCE_PARAMETERS(A) ROOT_RANK(A)
#define REDUCE_SCATTER_BLOCK_PARAMETERS(A) \
    SEND_BUFFER(A) RECV_BUFFER(A) A(COUNT, recvcount, output.count) OPERANDS(A)
#define REDUCE_SCATTER_PARAMETERS(A) \
    SEND_BUFFER(A) RECV_BUFFER(A) A(COUNTS, recvcounts, output.counts) OPERANDS(A)
#define ALLGATHER_PARAMETERS(A) \
    SEND_BUFFER(A) EQUAL_BLOCKS(A, send, input) RECV_BUFFER(A) EQUAL_BLOCKS(A, recv, output)
#define ALLGATHERV_PARAMETERS(A) \
    SEND_BUFFER(A) EQUAL_BLOCKS(A, send, input) RECV_BUFFER(A) VARYING_BLOCKS(A, recv, output)
#define GATHER_PARAMETERS(A) ALLGATHER_PARAMETERS(A) ROOT_RANK(A)
#define GATHERV_PARAMETERS(A) ALLGATHERV_PARAMETERS(A) ROOT_RANK(A)
#define SCATTERV_PARAMETERS(A) \
    SEND_BUFFER(A) VARYING_BLOCKS(A, send, input) RECV_BUFFER(A) EQUAL_BLOCKS(A, recv, output) \
    ROOT_RANK(A)
#define ALLTOALLV_PARAMETERS(A) \
    SEND_BUFFER(A) VARYING_BLOCKS(A, send, input) RECV_BUFFER(A) VARYING_BLOCKS(A, recv, output)
#define ALLTOALLW_PARAMETERS(A) \
    SEND_BUFFER(A) TYPED_BLOCKS(A, send, input, OFFSETS) \
    RECV_BUFFER(A) TYPED_BLOCKS(A, recv, output, OFFSETS)
#define NEIGHBOR_ALLTOALLW_PARAMETERS(A) \
    SEND_BUFFER(A) TYPED_BLOCKS(A, send, input, ADDRESSES) \
    RECV_BUFFER(A) TYPED_BLOCKS(A, recv, output, ADDRESSES)

/* X(NAME, Name, name, Tutti's collective, parameters). All but the barrier have counts. */
#define MPI_COLLECTIVES(X) X(BARRIER, Barrier, barrier, BARRIER, NO_PARAMETERS) COUNTED_COLLECTIVES(X)
#define COUNTED_COLLECTIVES(X) \
    X(BCAST, Bcast, bcast, BROADCAST, BCAST_PARAMETERS) \
    X(ALLREDUCE, Allreduce, allreduce, ALLREDUCE, ALLREDUCE_PARAMETERS) \
    X(REDUCE, Reduce, reduce, REDUCE, REDUCE_PARAMETERS) \
    X(REDUCE_SCATTER_BLOCK, Reduce_scatter_block, reduce_scatter_block, REDUCE_SCATTER, \
      REDUCE_SCATTER_BLOCK_PARAMETERS) \
    X(REDUCE_SCATTER, Reduce_scatter, reduce_scatter, REDUCE_SCATTERV, REDUCE_SCATTER_PARAMETERS) \
    X(SCAN, Scan, scan, SCAN, ALLREDUCE_PARAMETERS) \
    X(EXSCAN, Exscan, exscan, EXSCAN, ALLREDUCE_PARAMETERS) \
    X(ALLGATHER, Allgather, allgather, ALLGATHER, ALLGATHER_PARAMETERS) \
    X(ALLGATHERV, Allgatherv, allgatherv, ALLGATHERV, ALLGATHERV_PARAMETERS) \
    X(GATHER, Gather, gather, GATHER, GATHER_PARAMETERS) \
    X(GATHERV, Gatherv, gatherv, GATHERV, GATHERV_PARAMETERS) \
    X(SCATTER, Scatter, scatter, SCATTER, GATHER_PARAMETERS) \
    X(SCATTERV, Scatterv, scatterv, SCATTERV, SCATTERV_PARAMETERS) \
    X(ALLTOALL, Alltoall, alltoall, ALLTOALL, ALLGATHER_PARAMETERS) \
    X(ALLTOALLV, Alltoallv, alltoallv, ALLTOALLV, ALLTOALLV_PARAMETERS) \
    X(ALLTOALLW, Alltoallw, alltoallw, ALLTOALLW, ALLTOALLW_PARAMETERS) \
    X(NEIGHBOR_ALLGATHER, Neighbor_allgather, neighbor_allgather, NEIGHBOR_ALLGATHER, \
      ALLGATHER_PARAMETERS) \
    X(NEIGHBOR_ALLGATHERV, Neighbor_allgatherv, neighbor_allgatherv, NEIGHBOR_ALLGATHERV, \
      ALLGATHERV_PARAMETERS) \
    X(NEIGHBOR_ALLTOALL, Neighbor_alltoall, neighbor_alltoall, NEIGHBOR_ALLTOALL, \
      ALLGATHER_PARAMETERS) \
    X(NEIGHBOR_ALLTOALLV, Neighbor_alltoallv, neighbor_alltoallv, NEIGHBOR_ALLTOALLV, \
      ALLTOALLV_PARAMETERS) \
    X(NEIGHBOR_ALLTOALLW, Neighbor_alltoallw, neighbor_alltoallw, NEIGHBOR_ALLTOALLW, \
      NEIGHBOR_ALLTOALLW_PARAMETERS)

/* clang-format on */

#define AS_ROW(NAME, Name, name, collective, PARAMETERS) ROW_##NAME,
enum table_row { MPI_COLLECTIVES(AS_ROW) ROW_COUNT };
#undef AS_ROW

enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORM_COUNT };

/* Returns a collective's name in lower case and without the prefix, such as "ibcast". */
static inline const char *row_name(enum table_row row, enum form form)
{
#define AS_NAMES(NAME, Name, name, collective, PARAMETERS) {#name, "i" #name, #name "_init"},
    static const char *const names[ROW_COUNT][FORM_COUNT] = {MPI_COLLECTIVES(AS_NAMES)};
#undef AS_NAMES
    return names[row][form];
}

#endif
